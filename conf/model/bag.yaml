# The question as a bag of words, and the image pooled. It is the default judge, and very quick.
defaults:
  - /objective: plain
  - _self_

network: bag
