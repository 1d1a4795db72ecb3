# @package _global_
# A very small network, for data with few words and answers.
defaults:
  - small
  - _self_

model:
  word_dim: 32
  hidden: 128
augment:
  max_pairs: 80000
  top_k: 64  # More than there are answers.
