# @package _global_
# A small execution engine, for generated scenes.
choices:
  model: execution_engine
  augment: none
  curriculum: none

model:
  word_dim: 32
  hidden: 128
  encoder: google/bert_uncased_L-2_H-128_A-2  # For model=transformer.
  module_dim: 24
  projection_dim: 64
train:
  epochs: 15
  batch_size: 128
  lr: 0.002
  max_grad_norm: null
  optimiser: adam
finetune:
  epochs: 4
augment:
  max_pairs: 80000
  top_k: 64  # More than there are answers.
  paraphrase:
    count: 0
