# ECL. But outside the papers' method, a run without augmentation has no curriculum, unless you
# change one of ECL's settings. docs/regimes.md has the reason.
defaults:
  - ecl
