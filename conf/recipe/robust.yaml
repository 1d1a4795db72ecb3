# @package _global_
# The best that we found for changed priors, on any data set; see docs/results.md.
defaults:
  - /amendments/auto
  - /schedule/auto
  - _self_
  - override /model: matching
  - override /augment/teacher: ensemble
  - override /curriculum: none

select: robust  # It may cost accuracy under the training priors.
model:
  word_vectors: sentence-transformers/all-MiniLM-L6-v2
augment:
  images_per_question: 8  # Four teachers take long to label a larger pool.
finetune:
  epochs: 2
