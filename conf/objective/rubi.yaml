# RUBi: a question-only branch masks the logits, so that the network need not learn the priors.
_target_: vqa_cl.objectives.rubi.RUBi
loss: sigmoid  # As in the ECL paper. conf/recipe/auto.yaml takes the softmax of RUBi's own code.
