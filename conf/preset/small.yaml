# @package _global_
# What the presets for tens of thousands of questions have in common.
model:
  encoder: google/bert_uncased_L-2_H-128_A-2  # For model=transformer.
train:
  epochs: auto  # Until the hold-out's score stops rising.
  batch_size: 128
  optimiser: adamw
  lr: 0.002
  max_grad_norm: 5
  warmup: ${warmup_for:${train.steps}}  # 0.05 of the stage, or up to 0.25 of a short budget.
  decay: late
finetune:
  epochs: 4
  batch_size: 256
augment:
  paraphrase:
    count: 0
