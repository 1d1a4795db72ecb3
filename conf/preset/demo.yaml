# @package _global_
defaults:
  - easy_vqa
  - _self_

train:
  epochs: ${by_recipe:40,auto}
