"""Lets a recogniser hear some audio, and once more the phrases that it has passed over."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..audio.recordings import Excerpt
from ..inference.recogniser import Piece, Recogniser
from .heard import Heard
from .speech import Pauses, spoken_words

_LEAST_SECONDS = 0.3  # of a phrase that have to be unwritten


def hear(
    recogniser: Recogniser, excerpts: Sequence[Excerpt], languages: Sequence[str | None]
) -> list[Heard]:
    """Return what is heard in each of the `excerpts`, which have a start and a length.

    Whisper may skip whole sentences of a long piece. It seldom skips one that it gets alone.
    """
    results = []
    first_hearing = _hear_once(recogniser, excerpts, languages)
    for excerpt, language, heard in zip(excerpts, languages, first_hearing, strict=True):
        spans = _unwritten_phrases(heard, heard.start + (excerpt.seconds or 0))
        phrases = [replace(excerpt, start=start, seconds=end - start) for start, end in spans]
        again = _hear_once(recogniser, phrases, [language or heard.language] * len(phrases))
        words = heard.words
        for (start, end), phrase in zip(spans, again, strict=True):
            others = [word for word in words if not start <= (word.start + word.end) / 2 < end]
            words = sorted(others + phrase.words, key=lambda word: word.start)
        results.append(replace(heard, words=words))
    return results


def _hear_once(
    recogniser: Recogniser, excerpts: Sequence[Excerpt], languages: Sequence[str | None]
) -> list[Heard]:
    pieces: list[list[Piece]] = [[] for _ in excerpts]
    for piece in recogniser.pieces(excerpts, languages=languages):
        pieces[piece.recording].append(piece)
    return [
        Heard.of_pieces(excerpt.start or 0.0, own)
        for excerpt, own in zip(excerpts, pieces, strict=True)
    ]


def _unwritten_phrases(heard: Heard, end: float) -> list[tuple[float, float]]:
    """Return the start and the end of each, from pause to pause."""
    pauses = Pauses(heard, end)
    middles = [
        (word.start + word.end) / 2
        for word in spoken_words(heard, pauses)
        if not word.text and word.end - word.start >= _LEAST_SECONDS
    ]
    following = np.unique(np.searchsorted(pauses.on_clock, middles)).tolist()
    return [pauses.span(pause - 1, pause) for pause in following]
