"""The `train` command. `train.py` has it from top to bottom."""
