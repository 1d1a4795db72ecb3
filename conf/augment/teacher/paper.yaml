# What recipe=paper takes on the small presets.
defaults:
  - lmh
