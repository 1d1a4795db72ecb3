# @package _global_
# The published method, on all of the training split, whatever the data set.
defaults:
  - published
  - _self_

dataset:
  leaks: keep
