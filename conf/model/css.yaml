# UpDn, trained with CSS.
defaults:
  - /objective: css
