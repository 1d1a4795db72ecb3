defaults:
  - /objective: adjusted
  - _self_

network: matching
