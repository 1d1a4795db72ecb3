# LMH: the network is trained as one half of an ensemble with the answer prior.
_target_: vqa_cl.objectives.lmh.LMH
entropy_penalty: 0.36
