# @package _global_
# Does the choice of rows help? Chosen shares against random ones and all rows, at equal steps.
defaults:
  - override /augment: none

holdout: 0
select: last
train:
  steps: 1000
  evaluations: 1
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 0,1,2
      dataset.share: 0.1,0.2,0.5,1
      dataset.share_by: auto,random
