defaults:
  - /objective: plain
  - _self_

network: transformer
