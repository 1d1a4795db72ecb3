# More dropout before the last layer, on top of the model's own.
dropout: 0.5
