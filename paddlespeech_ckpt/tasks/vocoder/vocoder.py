"""A trained vocoder, ready to use."""

import numpy as np
import paddle

from ...audio.mel import Mel


class Vocoder:
    def __init__(self, mel: Mel, model: paddle.nn.Layer) -> None:
        self.mel = mel
        self.model = model
        self.sample_rate = mel.sample_rate

    def __call__(self, log_mel: np.ndarray) -> np.ndarray:
        """[frames, mel_bins], as `self.mel(samples)` gives them -> samples."""
        like = self.model.parameters()[0]
        with paddle.no_grad():
            samples = self.model(paddle.to_tensor(log_mel[None], like.dtype, like.place))
        return samples[0].astype("float32").numpy()
