# @package _global_
# A pretrained text encoder whose tokens attend to the regions.
defaults:
  - /objective@model.objective: plain
  - _self_

model:
  network: transformer
finetune:
  lr: 0.0001  # Attention layers need a lower rate than the other networks.
