# An UpDn that is trained with CSS+.
defaults:
  - /objective: css_plus
