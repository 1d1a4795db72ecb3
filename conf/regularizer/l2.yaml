# The optimiser's weight decay.
l2: 5.0e-4
