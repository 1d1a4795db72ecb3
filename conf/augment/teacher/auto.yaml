# Matching networks with prior-adjusted logits, averaged.
defaults:
  - /objective: adjusted
  - _self_
method: auto
members: 2
networks: [matching, matching, updn]
optimiser: adamw
lr: 0.002
