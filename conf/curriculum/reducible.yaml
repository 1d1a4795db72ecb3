# RHO-LOSS: the samples whose loss most exceeds their loss under the judge.
_target_: vqa_cl.curricula.reducible.Reducible
keep: 0.1  # The share of the candidates that is trained on,
among: 320  # of every so many.
every: 2  # Under a budget, the steps between choices. The paper chooses at every step.
reference_epochs: null  # The judge's, in place of judge.epochs.
