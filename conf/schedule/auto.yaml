# @package _global_
train:
  epochs: auto
  batch_size: 128
  optimiser: adamw
  lr: 0.002
  max_grad_norm: 5
  warmup: 0.05
  decay: late
