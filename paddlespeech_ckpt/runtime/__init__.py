"""The process and its devices: threads, ranks, seeds, signals, and Paddle's state as arrays."""
