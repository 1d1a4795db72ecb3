# The paper's teacher: an UpDn that is trained with CSS.
defaults:
  - /objective: css
