# InfoBatch: leave out some well-known samples, and weigh the others up.
_target_: vqa_cl.curricula.infobatch.InfoBatch
prune: 0.5  # The share of the samples with a loss below the mean that is left out, at most 0.9.
delta: 0.875  # The share of the epochs after which nothing is left out.
