# UpDn, trained with LMH.
defaults:
  - /objective: lmh
