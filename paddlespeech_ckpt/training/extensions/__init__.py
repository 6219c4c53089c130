"""Everything that happens between two steps."""
