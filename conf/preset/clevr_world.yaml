# @package _global_
# An execution engine that learns the larger generated world in six epochs.
defaults:
  - clevr_demo
  - _self_

precision: fp32  # At these widths bf16 is slower on a CPU.
model:
  module_dim: 32
  init: identity
train:
  epochs: 6
  warmup: 0.03
  decay: linear
