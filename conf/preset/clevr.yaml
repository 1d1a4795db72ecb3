# @package _global_
# The low-data paper's setting.
choices:
  recipe: published
  model: execution_engine
  augment: none
  curriculum: none

train:
  epochs: 100
  batch_size: 64
  lr: 0.0001
  max_grad_norm: null
  optimiser: adam
