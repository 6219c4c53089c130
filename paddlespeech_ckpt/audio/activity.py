"""Tells silence and steady noise from sound that may be speech, without a model."""

import functools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .mel import FLOOR, Mel

LONGEST_VOWEL_SECONDS = 1.0

_HOP_SECONDS = 0.01
_HOPS_PER_WINDOW = 3
_BANDS = 4
_BINS_PER_BAND = 10
_SMOOTHED_FRAMES = 10
_HIGHEST_HERTZ = 8000
# White noise reaches about half of each.
_RISE_DECIBELS = 4
_RANGE_DECIBELS = 6
_FAINT_AMPLITUDE = 0.005  # 46 dB below full scale


def may_hold_speech(samples: np.ndarray, rate: int) -> bool:
    """Whether a clip is worth decoding. Recognisers invent words for one that is not."""
    may_be_vowel = 0 < len(samples) < LONGEST_VOWEL_SECONDS * rate
    return bool(may_be_vowel and samples.std() > _FAINT_AMPLITUDE) or not is_steady(samples, rate)


def is_steady(samples: np.ndarray, rate: int) -> bool:
    """Whether no frequency band ever gets much louder than usual, as in hiss, hum or silence."""
    # Digital silence would make any noise beside it look like a rise.
    sound = np.trim_zeros(samples)
    mel = _mel(rate)
    if mel.frames(len(sound)) < _SMOOTHED_FRAMES + 2 * _HOPS_PER_WINDOW:
        return True
    log_mel = mel(sound)[_HOPS_PER_WINDOW:-_HOPS_PER_WINDOW]  # The edges hold the cut's click.
    log_mel = log_mel[log_mel.max(axis=1) > np.log(2 * FLOOR)]
    if len(log_mel) < _SMOOTHED_FRAMES:
        return True
    bands = log_mel.reshape(-1, _BANDS, _BINS_PER_BAND).mean(axis=2) * (20 / np.log(10))
    levels = sliding_window_view(bands, _SMOOTHED_FRAMES, axis=0).mean(axis=2)
    if len(log_mel) * _HOP_SECONDS < LONGEST_VOWEL_SECONDS:
        # A word that is cut closely is loud for most of its length, and only its edges tell.
        return bool(np.ptp(levels, axis=0).max() < _RANGE_DECIBELS)
    return bool((levels.max(axis=0) - np.median(levels, axis=0)).max() < _RISE_DECIBELS)


@functools.cache
def _mel(rate: int) -> Mel:
    hop = 2 * round(_HOP_SECONDS * rate / 2)
    highest = min(_HIGHEST_HERTZ, rate / 2)
    return Mel(rate, _HOPS_PER_WINDOW * hop, hop, _BANDS * _BINS_PER_BAND, fmax=highest)
