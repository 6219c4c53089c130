"""A small posterior encoder, which learns in minutes."""

import numpy as np
import paddle
from paddle import Tensor

from ....audio.mel import Mel
from ....modules.masks import zero_padding
from ....modules.precision import at_least_fp32
from ..layers import Gaussian, WaveNet
from ..settings import TuningSettings

_MOST_BINS = 128  # enough to show the harmonics, and with them the pitch
_FLOOR = 1e-4
_MEAN, _DEVIATION = -5.0, 2.0  # of the mel bins of speech at a usual level
# A voice's latent channels differ in their noise by a factor of twenty. Adam moves each weight at
# about the same speed, so these gains let a channel's own level settle before anything else does.
_CHANNEL_GAIN = 8.0
_FRAME_GAIN = 0.1


class EncoderInput:
    """The scaled log mel spectrogram of the band that the recordings fill."""

    def __init__(self, mel: Mel) -> None:
        self.bins = min(_MOST_BINS, mel.n_fft // 8)
        self._filters = Mel(
            mel.sample_rate, mel.n_fft, mel.hop_length, self.bins, 0, mel.fmax
        ).filters

    def __call__(self, spectrogram: np.ndarray) -> np.ndarray:
        """Magnitudes [frames, frequencies] -> [frames, bins]."""
        return (np.log(np.maximum(spectrogram @ self._filters, _FLOOR)) - _MEAN) / _DEVIATION


class SmallEncoder(WaveNet):
    def __init__(self, settings: TuningSettings, bins: int, latent_width: int) -> None:
        width = settings.encoder_width
        layers = settings.encoder_layers
        super().__init__(bins, 2 * latent_width, width=width, layers=layers, speaker_width=0)
        self.noise_levels = self.create_parameter([latent_width], is_bias=True)

    def forward(self, features: Tensor, lengths: Tensor, speaker: Tensor | None) -> Gaussian:
        """`EncoderInput`'s [batch, frames, bins] -> the distribution of the latent vectors."""
        mean, by_frame = Gaussian.from_halves(super().forward(features, lengths, speaker))
        levels = by_frame * _FRAME_GAIN + at_least_fp32(self.noise_levels) * _CHANNEL_GAIN
        return Gaussian(mean, zero_padding(levels, lengths))


def negative_log_likelihood(latents: Tensor, posterior: Gaussian, lengths: Tensor) -> Tensor:
    """Per frame, and without the constant term. `latents` are [batch, frames, width]."""
    distance = (latents - posterior.mean) * paddle.exp(-posterior.log_deviation)
    terms = posterior.log_deviation + distance * distance * 0.5
    return zero_padding(terms, lengths).sum() / lengths.sum().astype(terms.dtype)
