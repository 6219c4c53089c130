"""The device that a rank computes on, and how tensors get there and back."""
