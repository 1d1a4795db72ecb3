# @package _global_
# Plain training on generated scenes, against the size of the training set.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: clevr_world
      seed: 0,1,2
      dataset.share: 0.025,0.05,0.1,0.2,0.4,1
