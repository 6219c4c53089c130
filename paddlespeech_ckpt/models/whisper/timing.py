"""The times of words, from where the decoder's attention lies in the audio."""

import bisect
import unicodedata
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...text.transcript import Word
from ...text.word_breaks import word_spans
from .architecture import FRAMES_PER_SECOND
from .tokenizer import WhisperTokenizer

_SECONDS_PER_POSITION = 2 / FRAMES_PER_SECOND


def token_starts(scores: np.ndarray) -> np.ndarray:
    """The second at which each row begins, from attention scores [heads, rows, positions]."""
    weights = np.exp(scores - scores.max(axis=2, keepdims=True))
    weights /= weights.sum(axis=2, keepdims=True)
    attention = weights.mean(axis=0)
    # Some positions draw attention from every token. Normalising each one removes that.
    gains = attention / (np.linalg.norm(attention, axis=0) + 1e-12)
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
    words: list[Word] = []
    text = tokenizer.spell(tokens)
    for start, end in word_spans(text):
        first = min(bisect.bisect_right(begun, start), len(tokens) - 1)
        last = min(bisect.bisect_left(completed, end), len(tokens) - 1)
        # Punctuation is not spoken. It takes the pause, and often the start of the next word.
        spoken_end = start + len(_without_final_punctuation(text[start:end]))
        last_spoken = min(bisect.bisect_left(completed, spoken_end), last)
        times = float(boundaries[first]), float(boundaries[last_spoken + 1])
        confidence = min(probabilities[first : last + 1], default=1.0)
        word = Word(text[start:end], *times, confidence)
        if words and word.start < words[-1].end:  # They share a token, as Chinese characters may.
            middle = (max(word.start, words[-1].start) + words[-1].end) / 2
            words[-1] = replace(words[-1], end=middle)
            word = replace(word, start=middle, end=max(middle, word.end))
        words.append(word)
    return words


def _without_final_punctuation(word: str) -> str:
    marks = "".join(letter for letter in word if unicodedata.category(letter).startswith("P"))
    return word.rstrip(marks) or word
