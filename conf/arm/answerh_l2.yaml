# @package _global_
defaults:
  - override /curriculum: answerh
  - override /regularizer: l2

control: true
