"""The Trainer, its updaters, triggers and extensions. Knows nothing of speech."""
