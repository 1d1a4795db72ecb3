# @package _global_
# The choices that a run on a VQA data set starts from.
defaults:
  - /model: updn
  - /augment: kddaug
  - /curriculum: auto
