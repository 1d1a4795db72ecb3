# @package _global_
defaults:
  - /augment/teacher: ${recipe}
  - _self_
  - optional /amendments: ${recipe}
  - optional /schedule: ${recipe}
  - /family/vqa

model:
  word_dim: 32
  hidden: 128
  encoder: google/bert_uncased_L-2_H-128_A-2
train:
  epochs: 12
  batch_size: 256
  lr: 0.01
finetune:
  epochs: ${by_recipe:5,4}
  batch_size: 256
  lr: 0.001
augment:
  max_pairs: 80000
  top_k: 64  # More than there are answers.
  paraphrase:
    count: 0
