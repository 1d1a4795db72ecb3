# @package _global_
defaults:
  - override /curriculum: none
  - override /regularizer: l2

control: true
