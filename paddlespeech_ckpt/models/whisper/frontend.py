"""Whisper's log mel spectrogram, and the windows that the encoder reads."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...audio.mel import Mel
from ...data.frontends.base import Frontend
from .architecture import FRAMES_PER_SECOND, SAMPLE_RATE, WINDOW_FRAMES, Architecture
from .settings import WhisperData

N_FFT = 400
HOP = SAMPLE_RATE // FRAMES_PER_SECOND
_DECIBELS_PER_UNIT = 40  # of the normalised features

# What lies further below a clip's peak is raised to that level.
DYNAMIC_RANGE = 80 / _DECIBELS_PER_UNIT
DIGITAL_SILENCE = -1.5  # a power of 1e-10, normalised
MARGIN_FRAMES = FRAMES_PER_SECOND  # of silence, after the clip in a short window
_PAUSE_FRAMES = 20


@dataclass(frozen=True)
class LogMel:
    """Samples -> [frames, bins], log10 of the power, as if silence followed the samples."""

    bins: int

    @functools.cached_property
    def _mel(self) -> Mel:
        return Mel(SAMPLE_RATE, N_FFT, HOP, self.bins)

    def frames(self, samples: int) -> int:
        """How many frames hold any of so many samples. Frame t is centred on sample t * HOP."""
        return -(-(samples + N_FFT // 2) // HOP)

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        padded = np.pad(np.pad(samples, (0, N_FFT)), (N_FFT // 2, 0), "reflect")
        windows = sliding_window_view(padded, N_FFT)[::HOP][: self.frames(len(samples))]
        spectrum = np.fft.rfft(windows * self._mel.window)
        power = spectrum.real**2 + spectrum.imag**2
        return np.log10(np.maximum(power @ self._mel.filters, 1e-10)).astype(np.float32)


class WhisperFrontend(Frontend):
    """The number of mel bins is the pretrained model's."""

    is_normalised = False
    data: WhisperData
    extract: LogMel

    def __init__(self, data: WhisperData, bins: int) -> None:
        super().__init__(data)
        self.extract = LogMel(bins)

    @classmethod
    def load(cls, data: WhisperData, files: Mapping[str, bytes]) -> "WhisperFrontend":
        return cls(data, Architecture.read(files).num_mel_bins)

    @property
    def frame_seconds(self) -> float:
        return 1 / FRAMES_PER_SECOND

    def frames(self, samples: int) -> int:
        return self.extract.frames(samples)

    def __call__(self, features: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        features = (features + 4) / 4
        features = np.maximum(features, silence_level(features))
        if rng and self.data.spec_augment:
            features = self.data.spec_augment(features, rng)
        return features


def silence_level(features: np.ndarray) -> float:
    return max(float(features.max()) - DYNAMIC_RANGE, DIGITAL_SILENCE)


def to_window(features: np.ndarray, is_full: bool) -> np.ndarray:
    """A clip's normalised features, followed by silence: up to 30 s, or for one second.

    The window has an even number of frames, and depends on nothing but this clip.
    """
    short = len(features) + len(features) % 2 + MARGIN_FRAMES
    frames = WINDOW_FRAMES if is_full else min(short, WINDOW_FRAMES)
    window = np.full((frames, features.shape[1]), silence_level(features), np.float32)
    window[: len(features)] = features[:frames]
    return window


def quietest_frame(features: np.ndarray, first: int, stop: int) -> int:
    """The middle of the likeliest pause between two frames."""
    loudness = features[first:stop].mean(axis=1)
    quietest = int(sliding_window_view(loudness, _PAUSE_FRAMES).sum(axis=1).argmin())
    return first + quietest + _PAUSE_FRAMES // 2


def split_at_pauses(features: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Pieces that each fit into a window, with their first frames. A clip that fits stays whole."""
    pieces = []
    start = 0
    while len(features) - start > LogMel(1).frames(WINDOW_FRAMES * HOP):
        end = quietest_frame(features, start + WINDOW_FRAMES // 2, start + WINDOW_FRAMES)
        pieces.append((start, features[start:end]))
        start = end
    return [*pieces, (start, features[start:])]
