"""Makes a speaker's recordings alike, before a voice or a vocoder learns from them."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .loudness import level

_FRAME_SECONDS = 0.01
_SMOOTHED_FRAMES = 5  # A click that is shorter than half of them does not count as speech.
_KEPT_SECONDS = 0.1  # at each end, for weak sounds such as a first "f" or a last "t"
_NOISE_FRAMES = 10
_ABOVE_NOISE_DECIBELS = 6
# Below the loudest frame: what is always silence, and what never is.
_SILENCE_DECIBELS = 40
_SPEECH_DECIBELS = 25


@dataclass(frozen=True)
class Preparation:
    """`data.trim_silence` and `data.loudness`. Its repr is a part of the cache's name."""

    sample_rate: int
    trim_silence: bool
    loudness: float | None

    def __call__(self, samples: np.ndarray, may_trim: bool = True) -> np.ndarray:
        if self.trim_silence and may_trim:
            samples = samples[speech_span(samples, self.sample_rate)]
        if self.loudness is not None:
            samples = level(samples, self.sample_rate, self.loudness)
        return samples


def speech_span(samples: np.ndarray, rate: int) -> slice:
    """Return the part of `samples` from just before the first sound to just after the last."""
    size = round(_FRAME_SECONDS * rate)
    frames = samples[: len(samples) // size * size].reshape(-1, size)
    if len(frames) < _NOISE_FRAMES + _SMOOTHED_FRAMES:
        return slice(0, len(samples))
    decibels = 10 * np.log10(frames.var(axis=1) + 1e-20)  # The variance ignores a DC offset.
    padded = np.pad(decibels, _SMOOTHED_FRAMES // 2, "reflect")
    levels = np.median(sliding_window_view(padded, _SMOOTHED_FRAMES), axis=1)
    noise = sliding_window_view(levels, _NOISE_FRAMES).max(axis=1).min()
    limits = levels.max() - _SILENCE_DECIBELS, levels.max() - _SPEECH_DECIBELS
    loud = np.flatnonzero(levels > np.clip(noise + _ABOVE_NOISE_DECIBELS, *limits))
    kept = round(_KEPT_SECONDS * rate)
    return slice(max(0, loud[0] * size - kept), min(len(samples), (loud[-1] + 1) * size + kept))
