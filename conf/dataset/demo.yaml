# A generated world whose answer priors flip on the test split.
defaults:
  - /schema@world: world
