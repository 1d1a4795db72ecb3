# @package _global_
# For COCO's instances_*.json as dataset.features: at most 20 minutes on two cores.
defaults:
  - /augment/teacher: ${recipe}
  - _self_
  - optional /amendments: ${recipe}
  - optional /schedule: ${recipe}
  - /family/vqa

dataset:
  max_questions: 40000
  min_answer_count: 3
model:
  word_dim: 128
  hidden: 192
  encoder: google/bert_uncased_L-2_H-128_A-2
train:
  epochs: 12
  batch_size: 256
  lr: 0.005
finetune:
  epochs: ${by_recipe:5,2}
  batch_size: 256
  lr: 0.0005
augment:
  max_pairs: ${by_recipe:120000,null}
  images_per_question: 24  # Many pairs seen twice teach more than few seen often.
  paraphrase:
    count: 0
