# The settings of a run. A later layer wins, and what you type wins over all of them.
defaults:
  # 1. Defaults: the dataclasses, from vqa_cl/pipeline/settings.py, and a file for each part.
  - augment: kddaug
  - augment/teacher: lmh
  - curriculum: ecl
  - regularizer: none
  - objective@train.objective: null
  - curriculum@train.curriculum: null
  - objective@finetune.objective: null
  - curriculum@finetune.curriculum: null
  # 2. The data set: where its files are, and the sizes and schedule that suit it.
  - dataset: demo
  - preset: ${dataset}
  # 3. The recipe: the papers' method, or ours.
  - recipe: auto
  # 4. The model.
  - model: updn
  - common
  - _self_
  # 5. An experiment.
  - experiment: null
  - arm: null
