# ECL: easy samples first, without those that the model is sure of.
# These are the paper's values. conf/recipe/auto.yaml changes four of them.
_target_: vqa_cl.curricula.ecl.ECL
p: 0.1  # Epoch t admits the share p * t of lowest loss. `auto` admits all after two thirds.
q: 0.1  # It drops those among the share q * t of lowest entropy. `auto` ends at a quarter.
entropy: softmax  # Which probabilities the entropy is of: softmax or sigmoid.
within_kind: false  # Rank yes/no, number and other samples apart.
difficulty: loss  # Or `excess`: the loss minus that of a perfect prediction.
warm_epochs: null  # Epochs on all samples before t counts. null is 30% for a new network, else 0.
