"""Chooses a recording's segments among its cuts, and accounts for all that is left out."""

import bisect
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..text.word_breaks import joined_words
from .cuts import Cut, find_cuts
from .heard import Heard
from .matching import Reason, Token, match
from .script import Break, script_of
from .speech import Pauses, SpokenWord, spoken_words

# The choice keeps as many seconds of speech as it can, less these for each end of a segment.
_END_COSTS = {Break.SENTENCE: -0.2, Break.CLAUSE: 0.2, Break.WORD: 0.4}
_DOUBT_COST = 2.0  # for a cut with no certainty
_SHORT_PAUSE_COST = 0.5  # for a cut inside a sentence, in a pause of no length
_LONG_PAUSE_SECONDS = 1.5  # Inside a segment, what a pause lasts beyond this is a cost too.


@dataclass(frozen=True)
class Limits:
    min_seconds: float = 1.0
    max_seconds: float = 20.0
    min_score: float = 0.5


@dataclass(frozen=True)
class Passage:
    """A segment, or with a `reason` something that is left out."""

    start: float  # in seconds from the start of the file
    end: float
    text: str
    speech_seconds: float  # without the pauses
    score: float = 0.0
    heard: str = ""
    reason: Reason | None = None


def passages(
    heard: Heard, end: float, text: str | None, language: str | None, limits: Limits
) -> list[Passage]:
    """Divide a recording into segments and what is left out, in their order.

    Args:
        heard: the whole recording.
        end: the second at which it ends.
        text: its text. Without one, the heard words are the text, and their confidence the score.
        language: that of the text, if it is known.
        limits: what a segment has to meet.
    """
    pauses = Pauses(heard, end)
    spoken = spoken_words(heard, pauses)
    written = joined_words([word.word for word in heard.words]) if text is None else text
    tokens = match(script_of(written, language), spoken, pauses, language)
    return list(_Cutter(tokens, spoken, pauses, limits, has_text=text is not None).passages())


class _Cutter:
    def __init__(
        self,
        tokens: list[Token],
        spoken: list[SpokenWord],
        pauses: Pauses,
        limits: Limits,
        has_text: bool,
    ) -> None:
        self._tokens = tokens
        self._spoken = spoken
        self._middles = [(word.start + word.end) / 2 for word in spoken]
        self._pauses = pauses
        self._limits = limits
        self._low_score = Reason.DIFFERENT if has_text else Reason.UNSURE
        # Sums over all tokens or pauses before an index.
        self._letters = _sums([token.letters for token in tokens])
        self._matches = _sums([t.matches if has_text else self._sure_letters(t) for t in tokens])
        self._long_pauses = _sums((pauses.lengths - _LONG_PAUSE_SECONDS).clip(min=0).tolist())
        self._cuts = find_cuts(tokens, pauses)
        self._mark_low_scores()
        self._faults = _sums([bool(token.fault) for token in tokens])

    def passages(self) -> Iterator[Passage]:
        done = 0
        clock = 0.0
        for left, right in self._best_segments():
            start, end = self._pauses.on_clock[[left.pause, right.pause]].tolist()
            yield from self._left_out(done, left.first, clock, start)
            text = _text_of(self._tokens[left.first : right.stop])
            score = self._score(left.first, right.stop)
            yield Passage(*self._pauses.span(left.pause, right.pause), text, end - start, score)
            done = right.stop
            clock = end
        yield from self._left_out(done, len(self._tokens), clock, self._pauses.on_clock[-1])

    def _sure_letters(self, token: Token) -> float:
        if token.start is None or token.end is None:
            return 0.0
        middle = (token.start + token.end) / 2
        word = bisect.bisect_left(self._spoken, middle, key=lambda word: word.end)
        return token.matches * self._spoken[min(word, len(self._spoken) - 1)].confidence

    def _score(self, first: int, stop: int) -> float:
        letters = self._letters[stop] - self._letters[first]
        return (self._matches[stop] - self._matches[first]) / letters if letters else 0.0

    def _mark_low_scores(self) -> None:
        """Judge each sentence by itself, so that a bad one cannot hide beside a good one."""
        first = 0
        for stop, token in enumerate(self._tokens, 1):
            if token.fault:
                first = stop
            elif token.ending == Break.SENTENCE:
                is_whole = not first or self._tokens[first - 1].ending == Break.SENTENCE
                if is_whole and self._score(first, stop) < self._limits.min_score:
                    for word in self._tokens[first:stop]:
                        word.fault = self._low_score
                first = stop

    def _best_segments(self) -> list[tuple[Cut, Cut]]:
        cuts = self._cuts
        # For each cut: the worth of the best choice up to it, and where its last segment begins.
        worths = [0.0] * len(cuts)
        origins: list[int | None] = [None] * len(cuts)
        for last in range(1, len(cuts)):
            worths[last] = worths[last - 1]
            for first, worth in self._segments_up_to(last):
                if worths[first] + worth > worths[last]:
                    worths[last] = worths[first] + worth
                    origins[last] = first
        chosen = []
        last = len(cuts) - 1
        while last > 0:
            origin = origins[last]
            if origin is not None:
                chosen.append((cuts[origin], cuts[last]))
            last = last - 1 if origin is None else origin
        return chosen[::-1]

    def _segments_up_to(self, last: int) -> Iterator[tuple[int, float]]:
        """Yield the first cut and the worth of each allowed segment that ends at the cut `last`."""
        right = self._cuts[last]
        for first in range(last - 1, -1, -1):
            left = self._cuts[first]
            start, end = self._pauses.span(left.pause, right.pause)
            has_fault = self._faults[right.stop] > self._faults[left.first]
            if has_fault or end - start > self._limits.max_seconds:
                return
            is_long_enough = left.pause < right.pause and end - start >= self._limits.min_seconds
            if is_long_enough and self._score(left.first, right.stop) >= self._limits.min_score:
                speech = self._pauses.on_clock[right.pause] - self._pauses.on_clock[left.pause]
                waiting = self._long_pauses[right.pause] - self._long_pauses[left.pause + 1]
                yield first, speech - waiting - _cost(left) - _cost(right)

    def _left_out(self, first: int, stop: int, start: float, end: float) -> Iterator[Passage]:
        """Yield the tokens from `first` to `stop`, which have the speech from `start` to `end`."""
        tokens = self._tokens[first:stop]
        is_short = end - start < self._limits.min_seconds
        default = Reason.TOO_SHORT if is_short else Reason.NO_PAUSE
        if not any(token.fault for token in tokens) and not is_short:
            is_low = self._score(first, stop) < self._limits.min_score
            default = self._low_score if is_low else default
        groups = [(r, list(g)) for r, g in itertools.groupby(tokens, lambda t: t.fault or default)]
        for number, (reason, group) in enumerate(groups, 1):
            ends = [token.end for token in group if token.end is not None]
            until = min(end, max([start, *ends]))
            if ends and number == len(groups):
                until = end
            first_word, stop_word = (bisect.bisect_left(self._middles, at) for at in (start, until))
            words = [word.text for word in self._spoken[first_word:stop_word] if word.text]
            since = self._pauses.time(start, after_pause=True)
            yield Passage(
                start=since,
                end=max(since, self._pauses.time(until, after_pause=False)),
                text=_text_of(group),
                speech_seconds=float(until - start),
                heard=joined_words(words),
                reason=reason,
            )
            start = until


def _cost(cut: Cut) -> float:
    shortness = 0 if cut.ending == Break.SENTENCE else 1 - cut.fullness
    doubt = 1 - cut.certainty
    return _END_COSTS[cut.ending] + _DOUBT_COST * doubt + _SHORT_PAUSE_COST * shortness


def _sums(values: list[float]) -> np.ndarray:
    return np.cumsum([0.0, *values])


def _text_of(tokens: list[Token]) -> str:
    return "".join(token.text for token in tokens).strip()
