# @package _global_
# The ECL paper's setting. Its sizes and schedule are the defaults of the dataclasses.
choices:
  recipe: published
  augment/teacher: css

augment:
  paraphrase:
    filter: false  # The paper keeps every near paraphrase.
