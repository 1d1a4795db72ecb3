# @package _global_
# Our amendments to the papers' method. docs/recipes.md gives the reason for each.
# The presets of the papers' own data sets choose published.yaml in place of this file.
choices:
  augment/teacher: auto

holdout: auto
select: auto
model:
  calibrate: true
  null_region: true
  synonyms: true
  whole_questions: true
augment:
  pool: covering
  check_teacher: true
finetune:
  optimiser: ${train.optimiser}
  lr: ${train.lr}
  max_grad_norm: ${train.max_grad_norm}
  warmup: 0.05
  decay: cosine
  dropout: false

# What this recipe changes in other files, if the run uses them.
changes:
  curriculum/ecl: {p: auto, q: auto, within_kind: true, difficulty: excess}
  curriculum/tpcl: {mixed: true}
  objective/rubi: {loss: softmax}
  augment/none:
    choices: {curriculum: none}  # No curriculum has helped a new network that trains to its end.
