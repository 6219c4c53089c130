"""Silero VAD. The weights are those of the silero-vad 6.3 wheel, unchanged, under `LICENSE`."""
