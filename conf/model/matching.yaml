# An attention network that is told which regions the question names, and counts them.
defaults:
  - /objective: adjusted
  - _self_

network: matching
