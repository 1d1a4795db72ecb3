_target_: vqa_cl.curricula.ecl.ECL
p: ${by_recipe:0.1,auto}  # Epoch t admits the share p * t of lowest loss,
q: ${by_recipe:0.1,auto}  # and drops those among the share q * t of lowest entropy.
# With `auto`, all are admitted after two thirds of the epochs, and the last drops a quarter.
entropy: softmax  # Or sigmoid.
within_kind: ${by_recipe:false,true}  # Rank yes/no, number and other samples apart.
difficulty: ${by_recipe:loss,excess}  # The latter is less the loss of a perfect prediction.
warm_epochs: null  # On everything, before t counts. By default 30% of them for a new network, else 0.
