"""VITS (Kim et al. 2021, arXiv 2106.06103), a voice that makes samples itself, as in Piper."""
