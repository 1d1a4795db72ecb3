# @package _global_
defaults:
  - override /curriculum: hardex
  - override /regularizer: dropout
