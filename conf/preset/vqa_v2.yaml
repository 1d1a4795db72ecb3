# @package _global_
defaults:
  - /augment/teacher: css
  - /family/vqa
  - _self_

augment:
  paraphrase:
    filter: false  # As in the paper.
