# SuperLoss: every sample, with more weight on the easy ones.
_target_: vqa_cl.curricula.superloss.SuperLoss
tau: null  # The loss that parts easy from hard. By default the first batch's mean.
lam: 1.0  # The larger it is, the closer all weights are to 1.
fac: 0.1  # How far each batch moves tau towards its mean loss. 0 holds tau fixed.
