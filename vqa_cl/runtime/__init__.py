"""What a run computes on: device, precision, ranks, and the process itself."""
