# @package _global_
# The best that we found for test questions with other answer priors, on any data set.
defaults:
  - auto
  - _self_

choices:
  model: matching
  augment/teacher: ensemble
  curriculum: none

select: robust  # It may cost accuracy under the training priors.
model:
  word_vectors: sentence-transformers/all-MiniLM-L6-v2
train:  # The schedule of preset/small.yaml, here for the papers' data sets too.
  epochs: auto
  batch_size: 128
  optimiser: adamw
  lr: 0.002
  max_grad_norm: 5
  warmup: ${warmup_for:${train.steps}}
  decay: late
augment:
  images_per_question: 8  # Four teachers take long to label a larger pool.
finetune:
  epochs: 2
