# @package _global_
defaults:
  - override /curriculum: hardex
  - override /regularizer: l2

control: true
