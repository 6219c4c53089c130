"""Writes a model for other programs, and checks the result."""
