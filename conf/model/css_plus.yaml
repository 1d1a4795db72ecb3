# UpDn, trained with CSS+.
defaults:
  - /objective: css_plus
