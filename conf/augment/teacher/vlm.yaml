# The vision-language model in `model.name`, as it is. With `epochs`, it is fine-tuned first.
defaults:
  - /objective: plain
  - _self_
method: auto
networks: [vlm]
epochs: 0
optimiser: adamw
lr: 0.0005
