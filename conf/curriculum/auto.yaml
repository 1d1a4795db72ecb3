# ECL. But outside the papers' method, a run without augmentation has no curriculum, unless you
# change one of ECL's settings. docs/regimes.md has the reason. Nor does a run have one under
# `model.plain_by_default`.
defaults:
  - ecl
