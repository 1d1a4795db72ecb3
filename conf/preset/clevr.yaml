# @package _global_
defaults:
  - /augment/teacher: lmh
  - _self_
  - /family/clevr

train:
  epochs: 100
  batch_size: 64
  lr: 0.0001
  max_grad_norm: null
  optimiser: adam
