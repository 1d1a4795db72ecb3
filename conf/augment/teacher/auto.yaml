# The average of two matching networks that are trained not to rely on the answer priors.
defaults:
  - /objective: adjusted
  - _self_
method: auto
members: 2
networks: [matching, matching, updn]
optimiser: adamw
lr: 0.002
objective:
  softmax: true  # Each question weighs the same in the loss.
  strength: 1.25  # A stronger teacher gains more under changed priors, and loses plain accuracy.
