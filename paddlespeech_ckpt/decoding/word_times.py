"""The times of words: from those of their tokens, and fitted to the speech for any model."""

import bisect
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..audio import activity
from ..text.transcript import Transcript, Word
from ..text.word_breaks import word_spans
from ..tokenizers.table import Tokenizer
from . import ctc_search

Pause = tuple[float, float]  # its start and its end, in seconds

_CLEAR_SPEECH = 0.5  # A breath stays below this probability, and so belongs to its pause.
_REACH_SECONDS = 0.5  # how far a word grows, to meet the pause beside it


def timed_transcript(
    tokenizer: Tokenizer, tokens: Sequence[int], log_probabilities: np.ndarray, frame_seconds: float
) -> Transcript:
    """Align `tokens` with the [frames, tokens] scores, whose frames are `frame_seconds` apart."""
    spans = ctc_search.token_frames(log_probabilities, tokens, tokenizer.blank)
    peaks = [
        log_probabilities[first:last, token].max(initial=-np.inf)
        for token, (first, last) in zip(tokens, spans, strict=True)
    ]
    return with_words(tokenizer, tokens, spans, peaks, frame_seconds)


def with_words(
    tokenizer: Tokenizer,
    tokens: Sequence[int],
    spans: Sequence[tuple[int, int]],
    peaks: Sequence[float],
    frame_seconds: float,
) -> Transcript:
    """Each token has its first frame and the one after its last, and its log probability."""
    spellings = [tokenizer.spelling(token) for token in tokens]
    token_of_letter = [number for number, text in enumerate(spellings) for _ in text]
    words = []
    spelled = "".join(spellings)
    for start, end in word_spans(spelled):
        first = token_of_letter[start]
        last = token_of_letter[end - 1]
        times = spans[first][0] * frame_seconds, spans[last][1] * frame_seconds
        confidence = float(np.exp(min(peaks[first : last + 1])))
        words.append(Word(spelled[start:end], *times, confidence))
    return Transcript(tokenizer.decode(tokens), words)


def fit_to_speech(transcript: Transcript, speech: np.ndarray) -> Transcript:
    """Return the transcript with words that end where a pause starts, and start where one ends.

    Whisper shares all of the time among its words, so that they swallow the pauses. A CTC model's
    words start late and end early. `speech` holds the audio's `activity.speech_probabilities`.
    """
    pauses = activity.pauses(speech, _CLEAR_SPEECH)
    words = [_outside(word, pauses) for word in transcript.words]
    for start, end in pauses:
        ended = bisect.bisect_right(words, start, key=lambda word: word.end)
        if ended != bisect.bisect_left(words, end, key=lambda word: word.start):
            continue  # There is a word in this pause.
        if ended and start - words[ended - 1].end <= _REACH_SECONDS:
            words[ended - 1] = replace(words[ended - 1], end=start)
        if ended < len(words) and words[ended].start - end <= _REACH_SECONDS:
            words[ended] = replace(words[ended], start=end)
    return replace(transcript, words=words)


def _outside(word: Word, pauses: Sequence[Pause]) -> Word:
    """Return the longest part of `word` that lies in no pause.

    A word that lies within a pause stays, since the detector may have missed it.
    """
    parts = []
    start = word.start
    for pause_start, pause_end in pauses:
        if pause_start < word.end and pause_end > start:
            parts.append((start, pause_start))
            start = pause_end
    parts.append((start, word.end))
    start, end = max(parts, key=lambda part: part[1] - part[0])
    return replace(word, start=start, end=end) if start < end else word
