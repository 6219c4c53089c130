"""Finds the frequency above which recordings are empty, whatever their files' sample rate is."""

from collections.abc import Iterable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_HERTZ_PER_BIN = 50
_LOWEST_HERTZ = 2000  # Below it, vowels make steep slopes of their own.
_EDGE_DECIBELS = 25  # Speech falls by about half of this in an octave.


def bandwidth(recordings: Iterable[np.ndarray], rate: int) -> float:
    """Return the frequency in Hz at which most of the `recordings` end, at most half of `rate`.

    A codec or a resampler leaves an edge in the spectrum: everything above it is far weaker than
    the octave below it. A dull microphone only tilts the spectrum, and does not count.
    """
    size = 2 * round(rate / _HERTZ_PER_BIN / 2)
    spectra = [_spectrum(samples, size) for samples in recordings if len(samples) >= size]
    if not spectra:
        return rate / 2
    typical = np.median(spectra, axis=0)
    for edge in range(_LOWEST_HERTZ // _HERTZ_PER_BIN, len(typical)):
        if typical[edge:].max() < np.median(typical[edge // 2 : edge]) - _EDGE_DECIBELS:
            return float(round((edge - 1) * rate / size))
    return rate / 2


def _spectrum(samples: np.ndarray, size: int) -> np.ndarray:
    """The long-term spectrum, in decibels below its peak."""
    frames = sliding_window_view(samples, size)[:: size // 2]
    power = (np.abs(np.fft.rfft(frames * np.blackman(size))) ** 2).mean(axis=0) + 1e-20
    return 10 * np.log10(power / power.max())
