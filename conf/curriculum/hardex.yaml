# HardEx: draw the samples whose loss keeps changing.
_target_: vqa_cl.curricula.hardex.HardExamples
warmup: null  # Epochs on every sample. By default 5, or a fifth of a shorter training.
cycle: null  # Epochs of the first cosine of the learning rate. By default 5, or fewer in a short run.
schedule: dihcl  # Cycles lengthen, start by scoring every sample, and replace the stage's decay.
# Under `even` they do none of these.
gamma: 0.95  # The weight of the latest change of loss in a sample's hardness.
exploration: 0.001  # The bonus for a sample that was seldom drawn: the paper's c.
tau: 20  # The draw is a softmax of tau times the weight over the mean weight. null: in proportion.
tau_decay: 0.8  # Its factor for each cycle, down to 1.
shrink: 0.9  # Each cycle trains on this share of the last one's number of samples,
min_share: 0.3  # down to this share of all.
diversity: 1.0  # The weight of a sample's rarity in the first cycle: the paper's lambda.
diversity_decay: 0.8  # Its factor from one cycle to the next.
favour: rare  # `similar` is Eq. 3 as printed, which rewards redundancy.
min_lr: 0.01  # The share of the learning rate at which a cycle ends.
