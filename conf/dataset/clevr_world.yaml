defaults:
  - clevr
  - /schema@clevr_world: clevr_world
