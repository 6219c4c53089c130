"""Noise and reverberation on samples, and their keys."""

from pathlib import Path

import numpy as np
from pydantic import Field

from ..config.section import Section


class Noise(Section):
    folder: Path | None = None
    """A folder of noise recordings, which are added to the training audio."""
    share: float = Field(0.5, ge=0, le=1)
    """The share of training utterances that get such noise."""
    snr_db: tuple[float, float] = (5, 20)
    """The range of how far the noise's power lies below the speech's."""


class Reverb(Section):
    folder: Path | None = None
    """A folder of room impulse responses, with which the training audio is convolved."""
    share: float = Field(0.3, ge=0, le=1)
    """The share of training utterances that get reverberation."""


def add_noise(samples: np.ndarray, noise: np.ndarray, snr_db: float) -> np.ndarray:
    """Return `samples` plus `noise` at this signal-to-noise ratio. Short noise is repeated."""
    noise = np.resize(noise, len(samples))
    return samples + _scaled(noise, _power(samples) / 10 ** (snr_db / 10))


def reverberate(samples: np.ndarray, response: np.ndarray) -> np.ndarray:
    """Return `samples` as heard in a room with this impulse `response`.

    The length and the power stay, and so does the timing: the direct sound is not delayed.
    """
    size = 1 << (len(samples) + len(response) - 1).bit_length()
    heard = np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(response, size), size)
    delay = int(np.abs(response).argmax())
    return _scaled(heard[delay : delay + len(samples)], _power(samples))


def _power(samples: np.ndarray) -> float:
    return float(np.square(samples, dtype=np.float64).mean())


def _scaled(samples: np.ndarray, power: float) -> np.ndarray:
    own = _power(samples)
    return (samples * (np.sqrt(power / own) if own else 0)).astype(np.float32)
