"""A trained vocoder, ready to use."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..audio.mel import Mel


class Vocoder:
    """`generate` runs the network on a batch, with Paddle or ONNX Runtime."""

    def __init__(self, mel: Mel, model: Any, generate: Callable[[np.ndarray], np.ndarray]) -> None:
        self.mel = mel
        self.model = model
        self.sample_rate = mel.sample_rate
        self._generate = generate

    def __call__(self, log_mel: np.ndarray) -> np.ndarray:
        """[frames, mel_bins], as `self.mel(samples)` gives them -> samples."""
        return self._generate(log_mel[None])[0]
