"""Tells a chat how a run has ended."""
