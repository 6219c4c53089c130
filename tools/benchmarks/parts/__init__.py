"""What several benchmarks share, and what runs in the environment of a peer."""
