"""Tar shards in the WebDataset convention: their index, and how they are written and read."""
