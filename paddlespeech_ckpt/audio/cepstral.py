"""Mel-cepstral distortion between two renditions of one text."""

import math

import numpy as np

from .mel import cepstra

_COEFFICIENTS = 13
_DECIBELS = 10 * math.sqrt(2) / math.log(10)


def mel_cepstral_distortion(log_mel: np.ndarray, other: np.ndarray) -> float:
    """In dB, over coefficients 1 to 13, after dynamic time warping. Loudness does not count."""
    a, b = (cepstra(x, _COEFFICIENTS + 1)[:, 1:].astype(np.float64) for x in (log_mel, other))
    squares = (a**2).sum(1)[:, None] + (b**2).sum(1) - 2 * a @ b.T
    return _DECIBELS * warped_mean(np.sqrt(np.maximum(squares, 0)))


def warped_mean(costs: np.ndarray) -> float:
    """The mean cost on the cheapest path from corner to corner. A diagonal move counts twice."""
    above = np.concatenate([[0], np.full(costs.shape[1], np.inf)])
    for row in costs:
        entering = np.minimum(above[1:] + row, above[:-1] + 2 * row)
        sums = row.cumsum()  # moves along the row, all at once
        above = np.concatenate([[np.inf], sums + np.minimum.accumulate(entering - sums)])
    return float(above[-1] / sum(costs.shape))
