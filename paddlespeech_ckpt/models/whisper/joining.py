"""Joins training clips into windows of 30 seconds, with pauses and timestamps.

Whisper was pretrained on such windows. Tuned on single clips alone, it learns to end its text
after one sentence, and forgets its timestamps.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...data.batching.batch import Example
from ...data.utterance import Utterance
from .architecture import FRAMES_PER_SECOND, MAX_TEXT_TOKENS, WINDOW_FRAMES
from .frontend import silence_level
from .tokenizer import WhisperTokenizer

_TIMED_SHARE = 0.5  # of the windows
_LONGEST_PAUSE = FRAMES_PER_SECOND
_SPEECH_MARGIN = FRAMES_PER_SECOND // 5


@dataclass(frozen=True)
class _Phrase:
    start: int  # in frames
    end: int
    tokens: list[int]

    def shifted(self, frames: int) -> "_Phrase":
        return _Phrase(self.start + frames, self.end + frames, self.tokens)


@dataclass(frozen=True)
class _Clip:
    utterance: Utterance
    features: np.ndarray
    phrases: list[_Phrase]


def speech_frames(features: np.ndarray) -> tuple[int, int]:
    """Where the speech in a clip's log mel features begins and ends, judged by its loudness."""
    loudness = features.mean(axis=1)
    halfway = (np.quantile(loudness, 0.1) + loudness.max()) / 2
    loud = np.flatnonzero(loudness >= halfway)
    return max(0, loud[0] - _SPEECH_MARGIN), min(len(features), loud[-1] + _SPEECH_MARGIN)


def joined(
    examples: Sequence[tuple[Utterance, Example]],
    tokenizer: WhisperTokenizer,
    rng: np.random.Generator,
) -> list[tuple[Utterance, Example]]:
    """The windows, each with its first utterance. A window holds clips of one language.

    A window's `mode` is the last token of its prompt: "no timestamps", or its first timestamp.
    """
    by_language: dict[int, list[_Clip]] = {}
    for utterance, example in examples:
        by_language.setdefault(example["language"], []).append(_clip(utterance, example, tokenizer))
    windows = [
        (first, window | {"language": language})
        for language, clips in by_language.items()
        for first, window in _windows(deque(clips), tokenizer, rng)
    ]
    for _, window in windows:  # The loss stays a mean over the clips.
        window["clips"] = len(examples) / len(windows)
    return windows


def _clip(utterance: Utterance, example: Example, tokenizer: WhisperTokenizer) -> _Clip:
    features = example["features"][: min(example["clip_frames"], WINDOW_FRAMES)]
    end = min(example["speech_end"], len(features))
    phrases = [_Phrase(example["speech_start"], end, example["tokens"][:-1].tolist())]
    if utterance.phrases and utterance.phrases[-1].start < utterance.seconds:
        frames_per_second = len(features) / utterance.seconds  # at this epoch's speed
        marked = [
            _Phrase(
                round(phrase.start * frames_per_second),
                round(min(phrase.end, utterance.seconds) * frames_per_second),
                tokenizer.encode(phrase.text),
            )
            for phrase in utterance.phrases
        ]
        is_in_order = all(phrase.start <= phrase.end for phrase in marked)
        if is_in_order and _count(marked, is_timed=True) <= MAX_TEXT_TOKENS:
            phrases = marked
    return _Clip(utterance, features, phrases)


def _windows(
    waiting: deque[_Clip], tokenizer: WhisperTokenizer, rng: np.random.Generator
) -> Iterator[tuple[Utterance, Example]]:
    while waiting:
        first = waiting[0]
        can_be_timed = _count(first.phrases, is_timed=True) <= MAX_TEXT_TOKENS
        is_timed = rng.random() < _TIMED_SHARE and can_be_timed and tokenizer.has_timestamps
        yield first.utterance, _next_window(waiting, tokenizer, is_timed, rng)


def _next_window(
    waiting: deque[_Clip], tokenizer: WhisperTokenizer, is_timed: bool, rng: np.random.Generator
) -> Example:
    """Take as many clips as fit."""
    bins = waiting[0].features.shape[1]
    features = np.full((WINDOW_FRAMES, bins), -np.inf, np.float32)
    phrases: list[_Phrase] = []
    cut_off: list[int] = []
    filled = 0
    while waiting:
        clip = waiting[0]
        start = filled + int(_LONGEST_PAUSE * rng.random() ** 2)
        if not phrases:
            start = min(start, WINDOW_FRAMES - len(clip.features))
        placed = [phrase.shifted(start) for phrase in clip.phrases]
        if _count(phrases + placed, is_timed) > MAX_TEXT_TOKENS:
            break
        is_whole = start + len(clip.features) <= WINDOW_FRAMES
        if not (is_whole or is_timed):
            break
        heard = clip.features[: max(0, WINDOW_FRAMES - start)]
        features[start : start + len(heard)] = heard
        filled = start + len(heard)
        phrases += [phrase for phrase in placed if phrase.end <= WINDOW_FRAMES]
        if not is_whole:
            # Other programs move a window through the recording. A phrase that it cuts off gets
            # only its first timestamp, which tells them to hear it again. So the clip stays.
            cut_off = [p.start for p in placed if p.start < WINDOW_FRAMES < p.end]
            break
        waiting.popleft()
    features = np.maximum(features, silence_level(features))
    if is_timed and rng.random() < 0.5:
        features[filled:] = 0  # as those programs fill up a recording's last window
    tokens = _timed(phrases, cut_off, tokenizer) if is_timed else _plain(phrases, tokenizer)
    return {"features": features, "mode": tokens[0], "tokens": np.array(tokens[1:])}


def _count(phrases: Sequence[_Phrase], is_timed: bool) -> int:
    return sum(len(phrase.tokens) + 2 * is_timed for phrase in phrases)


def _plain(phrases: Sequence[_Phrase], tokenizer: WhisperTokenizer) -> list[int]:
    text = [token for phrase in phrases for token in phrase.tokens]
    return [tokenizer.no_timestamps, *text, tokenizer.end]


def _timed(
    phrases: Sequence[_Phrase], cut_off: Sequence[int], tokenizer: WhisperTokenizer
) -> list[int]:
    stamp = tokenizer.timestamp
    text = [token for p in phrases for token in (stamp(p.start), *p.tokens, stamp(p.end))]
    return [*text, *map(stamp, cut_off), tokenizer.end]
