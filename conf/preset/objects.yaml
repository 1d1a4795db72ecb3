# @package _global_
# For COCO's instances_*.json as dataset.features. A run takes under 20 minutes on two cores.
defaults:
  - small
  - _self_

dataset:
  max_questions: 40000
  min_answer_count: 3
model:
  word_dim: 128
  hidden: 192
finetune:
  epochs: 2
augment:
  images_per_question: 24  # Many pairs seen twice teach more than few seen often.
