# @package _global_
# When does a curriculum help? Each one against plain training, by budget and by label noise.
# The budgets are about 10%, 30% and all of what UpDn needs for 30,000 questions.
defaults:
  - override /augment: none

select: accuracy
train:
  evaluations: 1
  warmup: 0.25
tries_with: seed=0 train.steps=600
tries:
  none: [train.lr=0.002, train.lr=0.003, train.lr=0.004]
  chosen:
    - curriculum.start=0.2 curriculum.ramp=0.8
    - curriculum.start=0.2 curriculum.ramp=4
    - curriculum.start=0.4 curriculum.ramp=4
  paced:
    - curriculum.start=0.2 curriculum.ramp=0.8
    - curriculum.start=0.5 curriculum.ramp=0.4
    - curriculum.start=0.6 curriculum.ramp=4
  reducible:
    - curriculum.keep=0.25 curriculum.every=2
    - curriculum.keep=0.5 curriculum.every=2
    - curriculum.keep=0.8 curriculum.every=2
  ecl: [curriculum.q=auto, curriculum.q=0, curriculum.q=0 curriculum.p=0.7 train.rounds=2]
  tpcl: [train.rounds=14, train.rounds=7, train.rounds=7 curriculum.order=easy]
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 0,1,2
      train.steps: 600,200,2000
      dataset.label_noise: 0,0.2,0.4
      curriculum: none,chosen,paced,reducible,ecl,tpcl
