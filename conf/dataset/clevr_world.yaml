# Generated scenes with programs, which the execution engine can learn.
defaults:
  - clevr
  - /schema@clevr_world: clevr_world
