# @package _global_
defaults:
  - /objective@model.objective: plain
  - _self_

model:
  network: transformer
finetune:
  lr: 0.0001  # A tenth of the attention layers' highest rate, as the papers' is of theirs.
