"""Judges a voice: how well it is understood, how good it sounds, and how like its speaker."""
