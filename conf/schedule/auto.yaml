# @package _global_
train:
  epochs: auto
  batch_size: 128
  optimiser: adamw
  lr: 0.002
  max_grad_norm: 5
  warmup: ${warmup_for:${train.steps}}  # 0.05, or up to 0.25 of a short budget.
  decay: late
