# Random subsets, as a control for a curriculum.
_target_: vqa_cl.curricula.random.RandomSubset
p: 0.1  # Epoch t draws the share p * t,
counts: null  # or this many samples: one number, or a list with one for each epoch.
lr_factors: null  # A control sets these two, to copy its run's learning rates.
sets_decay: false
