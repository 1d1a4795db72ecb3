_target_: vqa_cl.objectives.rubi.RUBi
loss: ${by_recipe:sigmoid,softmax}  # That of the port in the ECL paper, or of RUBi's own code.
