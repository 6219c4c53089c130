"""From samples to a model's input. Never imports Paddle."""
