# @package _global_
defaults:
  - demo
  - _self_

train:
  epochs: ${by_recipe:12,auto}
