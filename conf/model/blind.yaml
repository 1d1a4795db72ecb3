# UpDn without the image: what the questions alone can tell.
defaults:
  - /objective: plain
  - _self_

network: blind
