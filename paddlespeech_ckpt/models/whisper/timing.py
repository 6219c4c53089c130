"""The times of words, from where the decoder's attention lies in the audio."""

import bisect
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...text.transcript import Word
from ...text.word_breaks import word_spans
from .architecture import FRAMES_PER_SECOND
from .tokenizer import WhisperTokenizer

_SECONDS_PER_POSITION = 2 / FRAMES_PER_SECOND
_SMOOTHED_POSITIONS = 3


def token_starts(scores: np.ndarray) -> np.ndarray:
    """The second at which each row begins, from attention scores [heads, rows, positions]."""
    weights = np.exp(scores - scores.max(axis=2, keepdims=True))
    weights /= weights.sum(axis=2, keepdims=True)
    # Some positions draw attention from every token. Standardising each one removes that.
    weights = (weights - weights.mean(axis=1, keepdims=True)) / (
        weights.std(axis=1, keepdims=True) + 1e-12
    )
    reach = _SMOOTHED_POSITIONS // 2
    padded = np.pad(weights.mean(axis=0), ((0, 0), (reach, reach)), "edge")
    gains = sliding_window_view(padded, _SMOOTHED_POSITIONS, axis=1).mean(axis=2)
    return _best_starts(gains) * _SECONDS_PER_POSITION


def _best_starts(gains: np.ndarray) -> np.ndarray:
    """Share the positions among the rows, in order, so that the sum of the gains is largest."""
    sums = np.pad(gains.cumsum(axis=1), ((0, 0), (1, 0)))
    best, offers = sums[0], []  # best[t]: the rows so far have taken the positions before t
    for row in sums[1:]:
        offers.append(best - row)
        best = row + np.maximum.accumulate(offers[-1])
    starts = [gains.shape[1]]
    for offer in reversed(offers):
        starts.append(int(offer[: starts[-1] + 1].argmax()))
    return np.array([0, *reversed(starts[1:])])


def timed_words(
    tokenizer: WhisperTokenizer,
    tokens: Sequence[int],
    boundaries: Sequence[float],
    probabilities: Sequence[float],
) -> list[Word]:
    """The words of `tokens`. Token i lasts from `boundaries[i]` to `boundaries[i + 1]`."""
    # A character may take several tokens, and reads as U+FFFD until its last one.
    prefixes = [tokenizer.spell(tokens[: count + 1]) for count in range(len(tokens))]
    begun = [len(prefix) for prefix in prefixes]
    completed = [len(prefix.removesuffix("\ufffd")) for prefix in prefixes]
    words = []
    text = tokenizer.spell(tokens)
    for start, end in word_spans(text):
        first = min(bisect.bisect_right(begun, start), len(tokens) - 1)
        last = min(bisect.bisect_left(completed, end), len(tokens) - 1)
        times = float(boundaries[first]), float(boundaries[last + 1])
        confidence = min(probabilities[first : last + 1], default=1.0)
        words.append(Word(text[start:end], *times, confidence))
    return words
