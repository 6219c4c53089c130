"""The work behind `compare`, `tune`, `data check` and `evaluate --checkpoints`."""
