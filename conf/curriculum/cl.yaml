# ECL without dropping any sample.
defaults:
  - ecl
  - _self_

q: 0
