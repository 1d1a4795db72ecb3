_target_: vqa_cl.curricula.ecl.ECL
p: 0.1  # Epoch t admits the share p * t of lowest loss,
q: 0.1  # and drops those among the share q * t of lowest entropy.
entropy: softmax  # Or sigmoid.
within_kind: false  # Rank yes/no, number and other samples apart, so that each keeps its share.
difficulty: loss  # Or excess: the loss less that of a perfect prediction of the soft target.
warm_epochs: null  # On everything, before t counts. By default 30% of them for a new network, else 0.
