# @package _global_
# The low-data paper on generated scenes, at two shares around the one where plain training fails:
# four curricula under L2 with their controls, and HardEx under the other regularizers.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: clevr_world
      seed: 0,1,2
      dataset.share: 0.1,0.2
      arm: none_l2,length_l2,answerh_l2,hardex_l2,hardex_none,hardex_dropout,hardex_l1
