# @package _global_
# The published method, which the papers' presets choose. Unlike recipe=paper, it leaves out rows of
# your own data that leak. The defaults are the papers', so it mostly sets the other presets back.
finetune:
  epochs: 5

# What this recipe changes in other files, if the run uses them.
changes:
  preset/small:
    train: {optimiser: adamax, max_grad_norm: 0.25, warmup: 0, decay: none}
  preset/custom:
    train: {epochs: 10, per_image: 1}
  preset/easy_vqa:
    train: {epochs: 12, batch_size: 256, lr: 0.01}
    finetune: {lr: 0.001}
  preset/demo:
    train: {epochs: 40}
  preset/objects:
    train: {epochs: 12, batch_size: 256, lr: 0.005}
    finetune: {lr: 0.0005}
    augment: {max_pairs: 120000}
