# The weight of the summed absolute parameters in the loss.
l1: 1.0e-5
