# @package _global_
# The best that we found for changed priors; see docs/results.md. Neither augmentation nor a
# curriculum improved it. The settings under `augment` and `finetune` are for trying them again.
defaults:
  - _self_
  - override /model: matching
  - override /objective@finetune.objective: adjusted
  - override /augment: none
  - override /curriculum: none

holdout: 0.1
select: balanced
train:
  epochs: 12
  batch_size: 128
  optimiser: adamw
  lr: 0.0015
  max_grad_norm: 5
  warmup: 0.1
  decay: cosine
finetune:
  epochs: 3
  batch_size: 128
  optimiser: adamw
  lr: 0.0001
  max_grad_norm: 5
  decay: cosine
  replay: 1
augment:
  balance: true
  mask_targets: true
  teacher:
    optimiser: adamax
    lr: 0.005
