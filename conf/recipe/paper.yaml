# @package _global_
# The papers' method, which trains on all of the training split.
dataset:
  leaks: keep
