"""Checkpoints on disk. Works on NumPy arrays and never imports Paddle."""
