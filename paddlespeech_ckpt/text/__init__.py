"""Text: its normal form, its tokens and its scores."""
