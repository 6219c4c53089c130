"""What VITS learns from: the samples, and their linear spectrogram as Piper computes it."""

from dataclasses import dataclass
from typing import Final

import numpy as np

from ...audio.statistics import NEUTRAL, Statistics
from ...data.frontends.base import Frontend
from ...data.frontends.mel import MelData

PADDING: Final = "reflect"  # of the samples, where a window reaches beyond them
EPSILON = 1e-6  # added to the squared magnitudes


@dataclass(frozen=True)
class Hops:
    hop_length: int

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """[samples] -> [frames, hop_length], padded with silence."""
        return np.pad(samples, (0, -len(samples) % self.hop_length)).reshape(-1, self.hop_length)


class VitsFrontend(Frontend):
    """It caches the samples alone. The spectrogram is twice as large, and quick to compute."""

    is_normalised = False

    def __init__(self, data: MelData, statistics: Statistics = NEUTRAL) -> None:
        super().__init__(data, statistics)
        self.mel = data.mel()
        self.extract = Hops(data.hop_length)

    def frames(self, samples: int) -> int:
        return self.mel.frames(samples)

    def lengthen(self, features: np.ndarray, frames: int) -> np.ndarray:
        return np.pad(features, ((0, frames), (0, 0)))  # Repeated samples would buzz.

    def __call__(self, features: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        """Samples in whole hops, of any shape -> magnitudes [frames, n_fft / 2 + 1]."""
        mel = self.mel
        padded = np.pad(features.ravel(), mel.margin, PADDING)
        windows = np.lib.stride_tricks.sliding_window_view(padded, mel.n_fft)[:: mel.hop_length]
        spectrum = np.fft.rfft(windows * mel.window)
        return np.sqrt(spectrum.real**2 + spectrum.imag**2 + EPSILON).astype(np.float32)

    def log_mel(self, spectrogram: np.ndarray) -> np.ndarray:
        """Magnitudes [frames, n_fft / 2 + 1] -> [frames, mel_bins]."""
        return np.log(np.maximum(spectrogram @ self.mel.filters, self.mel.floor))
