# @package _global_
# What we change in the papers' method; docs/robustness.md gives the reasons. Settings that are
# written ${by_recipe:PAPERS,OURS} follow `amended` too.
amended: true
holdout: auto
select: auto
model:
  calibrate: true
  null_region: true
  synonyms: true
augment:
  pool: covering
finetune:
  optimiser: ${train.optimiser}
  lr: ${train.lr}
  max_grad_norm: ${train.max_grad_norm}
  warmup: 0.05
  decay: cosine
  dropout: false
