# Two matching networks and an UpDn, with prior-adjusted logits, averaged.
defaults:
  - /objective: adjusted
  - _self_
method: auto
members: 3
objective:
  softmax: true
optimiser: adamw
lr: 0.002
