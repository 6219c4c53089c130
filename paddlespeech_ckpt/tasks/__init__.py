"""What is learned from speech: examples, losses, scores and inference. Paddle loads late."""
