"""`doctor --train`: short trainings that show whether this machine's devices work."""
