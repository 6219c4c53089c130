"""From what users have on disk to planned batches. Never imports Paddle."""
