# Start on the samples that a method of `vqa-cl select` puts first, and widen in its order.
_target_: vqa_cl.curricula.chosen.Chosen
method: auto  # Or gaps, learnable, balanced, clusters, random.
start: 0.2  # The share of the samples that is in at first.
ramp: 0.8  # The share of the run after which all are in. Above 1, the last never are.
pacing: linear  # Or quadratic, root, exponential, logarithmic, step.
