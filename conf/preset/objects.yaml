# @package _global_
# For COCO's instances_*.json as dataset.features: at most 15 minutes on two cores.
defaults:
  - custom
  - _self_

dataset:
  max_questions: 40000
  min_answer_count: 3
model:
  word_dim: 128
  hidden: 192
train:
  epochs: 12
  batch_size: 256
  lr: 0.005
finetune:
  batch_size: 256
  lr: 0.0005
augment:
  max_pairs: 120000
