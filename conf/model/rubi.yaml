# UpDn, trained with RUBi.
defaults:
  - /objective: rubi
