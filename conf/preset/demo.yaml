# @package _global_
defaults:
  - easy_vqa
