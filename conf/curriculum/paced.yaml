# A growing first part of a fixed order of difficulty.
_target_: vqa_cl.curricula.paced.Paced
pacing: linear  # Or quadratic, root, exponential, logarithmic, step.
start: 0.2  # The share of the samples that is in at first.
ramp: 0.8  # The share of the run after which all are in. Above 1, the last never are.
order: easy  # Which come first: easy, hard or random.
difficulty: reference  # The judge's loss, `length`, or the name of a column of numbers,
table: null  # in the training file or in this one.
balance: true  # Keep the answers' shares in every pool.
reference_epochs: null  # The judge's, in place of judge.epochs.
