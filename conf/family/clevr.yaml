# @package _global_
# The choices that a run on CLEVR starts from.
defaults:
  - /model: execution_engine
  - /augment: none
  - /curriculum: none
