# A few generated scenes with programs, for quick checks.
defaults:
  - clevr
  - /schema@scenes: scenes
