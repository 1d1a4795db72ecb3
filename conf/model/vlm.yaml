# @package _global_
# A generative vision-language model; see docs/vlm.md.
defaults:
  - /objective@model.objective: plain
  - _self_

choices:
  augment: none
  curriculum: none

model:
  network: vlm
dataset:
  min_answer_count: 1
train:
  epochs: 1
  batch_size: 16
  optimiser: adamw
  lr: ${by_lora:0.0005,0.00002}  # With LoRA, and with model.lora_rank=0.
  max_grad_norm: 1
  warmup: 0.05
  decay: cosine
finetune:
  epochs: 1
  batch_size: ${train.batch_size}
  optimiser: ${train.optimiser}
  lr: ${train.lr}
  max_grad_norm: ${train.max_grad_norm}
