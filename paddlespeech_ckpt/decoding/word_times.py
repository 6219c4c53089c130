"""A CTC hypothesis as a transcript, with the time and the confidence of each word."""

from collections.abc import Sequence

import numpy as np

from ..text import scoring
from ..text.transcript import Transcript, Word
from ..tokenizers.table import Tokenizer
from . import ctc_search


def timed_transcript(
    tokenizer: Tokenizer, tokens: Sequence[int], log_probabilities: np.ndarray, frame_seconds: float
) -> Transcript:
    """Align `tokens` with the [frames, tokens] scores, whose frames are `frame_seconds` apart."""
    spellings = [tokenizer.spelling(token) for token in tokens]
    spans = ctc_search.token_frames(log_probabilities, tokens, tokenizer.blank)
    peaks = [
        log_probabilities[first:last, token].max(initial=-np.inf)
        for token, (first, last) in zip(tokens, spans, strict=True)
    ]
    token_of_letter = [number for number, text in enumerate(spellings) for _ in text]
    words = []
    for match in scoring.WORD.finditer("".join(spellings)):
        first = token_of_letter[match.start()]
        last = token_of_letter[match.end() - 1]
        times = spans[first][0] * frame_seconds, spans[last][1] * frame_seconds
        words.append(Word(match[0], *times, float(np.exp(min(peaks[first : last + 1])))))
    return Transcript(tokenizer.decode(tokens), words)
