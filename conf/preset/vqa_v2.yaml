# @package _global_
defaults:
  - vqacp_v2
