"""The optimizers and schedules of a recipe, and their state."""
