# A matching network with prior-adjusted logits: alone, or averaged with the student.
defaults:
  - /objective: adjusted
  - _self_
method: auto
optimiser: adamw
lr: 0.002
