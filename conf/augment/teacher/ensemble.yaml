# Three matching networks and an UpDn, averaged. Each question weighs the same in their losses.
defaults:
  - auto
  - _self_
members: 4
objective:
  softmax: true
  strength: 2.1
