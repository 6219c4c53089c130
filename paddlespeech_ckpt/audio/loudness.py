"""Loudness in LUFS, as ITU-R BS.1770 defines it."""

import math

import numpy as np

_BLOCK_SECONDS = 0.4
_HOPS_PER_BLOCK = 4
_OFFSET_DECIBELS = -0.691  # cancels the weighting's gain at 1 kHz
_RELATIVE_GATE = 0.1  # of the mean power, which is 10 dB below it
_SILENT_LUFS = -70
_HIGHEST_PEAK = 0.99

# The K-weighting: a high shelf and a high pass, each as (numerator, denominator) at 48 kHz.
_FILTER_RATE = 48_000
_FILTERS = (
    (
        (1.53512485958697, -2.69169618940638, 1.19839281085285),
        (1, -1.69065929318241, 0.73248077421585),
    ),
    ((1, -2, 1), (1, -1.99004745483398, 0.99007225036621)),
)


def loudness(samples: np.ndarray, rate: int) -> float:
    """Return the integrated loudness of mono `samples` in LUFS, or minus infinity for silence.

    Pauses do not count. A clip that is shorter than a block of 0.4 s is taken as one block.
    """
    if not len(samples):
        return -math.inf
    energy = np.concatenate([[0], np.cumsum(_k_weighted(samples, rate) ** 2)])
    block = min(len(samples), round(_BLOCK_SECONDS * rate))
    starts = np.arange(0, len(samples) - block + 1, max(1, block // _HOPS_PER_BLOCK))
    powers = (energy[starts + block] - energy[starts]) / block
    powers = powers[powers > 10 ** ((_SILENT_LUFS - _OFFSET_DECIBELS) / 10)]
    if not len(powers):
        return -math.inf
    gated = powers[powers > _RELATIVE_GATE * powers.mean()]
    return _OFFSET_DECIBELS + 10 * math.log10(gated.mean())


def level(samples: np.ndarray, rate: int, lufs: float) -> np.ndarray:
    """Return `samples` scaled to a loudness of `lufs`, or to less if their peak would clip."""
    measured = loudness(samples, rate)
    if measured == -math.inf:
        return samples
    return samples * min(10 ** ((lufs - measured) / 20), _HIGHEST_PEAK / float(abs(samples).max()))


def _k_weighted(samples: np.ndarray, rate: int) -> np.ndarray:
    """Filtering by frequency lets the standard's coefficients serve every sample rate."""
    # The zeros keep the filter's tail from wrapping around, and a power of two is fast.
    size = 1 << (len(samples) + rate // 10).bit_length()
    hertz = np.fft.rfftfreq(size, 1 / rate).clip(max=_FILTER_RATE / 2)
    z = np.exp(2j * np.pi * hertz / _FILTER_RATE)
    response = np.prod([np.polyval(b, z) / np.polyval(a, z) for b, a in _FILTERS], axis=0)
    return np.fft.irfft(np.fft.rfft(samples, size) * response, size)[: len(samples)]
