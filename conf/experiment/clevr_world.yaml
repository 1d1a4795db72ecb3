# @package _global_
# The low-data paper on generated scenes: four curricula with equal steps, from two initialisations.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: clevr_world
      dataset.share: 0.2
      regularizer: l2
      train.steps: 2250
      seed: 0,1,2
      model.init: identity,default
      curriculum: none,hardex,length,answerh
