# An UpDn that is trained with LMH.
defaults:
  - /objective: lmh
