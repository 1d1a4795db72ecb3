# Three matching networks and an UpDn, averaged, which lean further from the priors.
defaults:
  - auto
  - _self_
members: 4
objective:
  strength: 2.1
