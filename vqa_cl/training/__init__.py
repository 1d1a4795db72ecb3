"""The training loop and what it runs on: stages, batches, device and precision."""
