# @package _global_
# Sized for tens of thousands of questions on a CPU. preset=vqacp_v2 gives the paper's settings.
defaults:
  - /augment/teacher: ${recipe}
  - _self_
  - optional /amendments: ${recipe}
  - optional /schedule: ${recipe}
  - /family/vqa

model:
  hidden: 256
  encoder: google/bert_uncased_L-2_H-128_A-2
train:
  epochs: 10
  batch_size: 128
  per_image: ${by_recipe:1,auto}
finetune:
  epochs: ${by_recipe:5,4}
  batch_size: 128
  per_image: ${train.per_image}
augment:
  paraphrase:
    count: 0
