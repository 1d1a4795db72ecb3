# Bottom-up and top-down attention over image regions.
defaults:
  - /objective: plain
