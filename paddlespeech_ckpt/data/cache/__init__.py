"""Features that are computed once and kept on the disk."""
