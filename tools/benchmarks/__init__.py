"""Each module is one benchmark, with a `main`. What they share is in `parts`."""
