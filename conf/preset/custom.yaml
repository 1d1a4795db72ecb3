# @package _global_
# For your own data, on a CPU. preset=vqacp_v2 gives the paper's larger network.
defaults:
  - small
  - _self_

model:
  hidden: 256
train:
  per_image: auto  # Questions about one image share a batch if its features are wide.
finetune:
  batch_size: 128
  per_image: ${train.per_image}
