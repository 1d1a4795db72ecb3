# Adds the log of the answer prior to the logits in training, so the network need not learn it.
_target_: vqa_cl.objectives.adjusted.Adjusted
strength: 1.75  # 0 is the plain loss. With a floor near 0, 1 takes the whole prior out.
floor: 0.25  # Answers with a prior well below this are not adjusted.
