# @package _global_
defaults:
  - _self_
  - optional /amendments: ${recipe}
  - /augment/teacher: ${recipe}
  - /family/clevr

precision: fp32  # At these widths bf16 is slower on a CPU.
model:
  word_dim: 32
  hidden: 128
  encoder: google/bert_uncased_L-2_H-128_A-2
  module_dim: 32
  projection_dim: 64
  init: identity
train:
  epochs: 6
  batch_size: 128
  lr: 0.002
  warmup: 0.03
  decay: linear
  max_grad_norm: null
  optimiser: adam
finetune:
  epochs: ${by_recipe:5,4}
augment:
  max_pairs: 80000
  top_k: 64  # More than there are answers.
  paraphrase:
    count: 0
