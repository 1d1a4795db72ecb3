# ECL. But outside the papers' method, a run without augmentation has no curriculum, unless you
# change one of ECL's settings. docs/regimes.md has the reason. Nor does model=vlm have one.
defaults:
  - ecl
