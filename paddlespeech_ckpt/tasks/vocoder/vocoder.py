"""A trained vocoder, ready to use."""

import numpy as np
import paddle

from ...audio.mel import Mel
from ...runtime.device import input_for


class Vocoder:
    def __init__(self, mel: Mel, model: paddle.nn.Layer) -> None:
        self.mel = mel
        self.model = model
        self.sample_rate = mel.sample_rate

    def __call__(self, log_mel: np.ndarray) -> np.ndarray:
        """[frames, mel_bins], as `self.mel(samples)` gives them -> samples."""
        with paddle.no_grad():
            samples = self.model(input_for(self.model, log_mel[None]))
        return samples[0].astype("float32").numpy()
