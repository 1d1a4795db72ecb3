# @package _global_
defaults:
  - override /curriculum: length
  - override /regularizer: l2

control: true
