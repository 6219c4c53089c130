"""NeMo's log mel spectrogram, in which each bin is standardised over the utterance."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...audio.mel import Mel
from ...data.frontends.base import Frontend
from .settings import AugmentedData, TransducerData

PREEMPHASIS = 0.97
_FLOOR = 2.0**-24
_SMALLEST_DEVIATION = 1e-5


@dataclass(frozen=True)
class NemoLogMel:
    """Samples -> [frames, bins], the log of the power. Frame t is centred on sample t * hop."""

    sample_rate: int
    bins: int

    @property
    def hop(self) -> int:
        return self.sample_rate // 100

    @property
    def window_length(self) -> int:
        return self.sample_rate // 40

    @property
    def n_fft(self) -> int:
        return 1 << (self.window_length - 1).bit_length()

    @functools.cached_property
    def _filters(self) -> np.ndarray:
        return Mel(self.sample_rate, self.n_fft, self.hop, self.bins).filters

    def frames(self, samples: int) -> int:
        return max(1, samples // self.hop)

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        emphasised = np.concatenate([samples[:1], samples[1:] - PREEMPHASIS * samples[:-1]])
        length = self.window_length
        padded = np.pad(emphasised, (length // 2, length))
        windows = sliding_window_view(padded, length)[:: self.hop][: self.frames(len(samples))]
        spectrum = np.fft.rfft(windows * np.hanning(length).astype(np.float32), self.n_fft)
        power = spectrum.real**2 + spectrum.imag**2
        return np.log(power @ self._filters + _FLOOR).astype(np.float32)


class NemoFrontend(Frontend):
    is_normalised = False
    data: AugmentedData
    extract: NemoLogMel

    def __init__(self, data: AugmentedData, bins: int | None = None) -> None:
        super().__init__(data)
        if bins is None:
            assert isinstance(data, TransducerData)
            bins = data.mel_bins
        self.extract = NemoLogMel(data.sample_rate, bins)

    @property
    def frame_seconds(self) -> float:
        return self.extract.hop / self.data.sample_rate

    def frames(self, samples: int) -> int:
        return self.extract.frames(samples)

    def __call__(self, features: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        if rng and self.data.distortion:
            features = self.data.distortion(features, rng)
        centred = features - features.mean(axis=0, dtype=np.float64).astype(np.float32)
        variance = np.square(centred).sum(axis=0) / max(1, len(features) - 1)
        features = centred / (np.sqrt(variance) + _SMALLEST_DEVIATION)
        if rng and self.data.spec_augment:
            features = self.data.spec_augment(features, rng)
        return features
