"""Faster forms of some operations, each for one kind of device."""
