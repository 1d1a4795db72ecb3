"""Where the samples of fine-tuning come from."""
