"""Finds the pauses in which a recording can be cut: those that lie surely between two words."""

import itertools
from dataclasses import dataclass

import numpy as np

from .matching import Token
from .script import Break
from .speech import Pauses

_TIME_ERROR_SECONDS = 0.08  # the usual error of a word's time
_FURTHEST_SECONDS = 0.3  # of speech, between a pause and where the word times would have it
_FULL_PAUSE_SECONDS = 0.6  # A longer pause says no more.
# How much likelier a full pause is after such a break, than after any word.
_ODDS = {Break.WORD: 1, Break.CLAUSE: 5, Break.SENTENCE: 50}
_LEAST_CERTAINTY = 0.6


@dataclass(frozen=True)
class Cut:
    stop: int  # The tokens before this index lie before the pause.
    first: int  # Those from this index on lie after it. Any between the two are not spoken.
    pause: int
    ending: Break
    fullness: float  # the pause's length, from 0 to 1 for a full one
    certainty: float  # that the pause lies between these tokens, and not between others


@dataclass(frozen=True)
class _Gap:
    """The place between two tokens that were heard."""

    stop: int
    first: int
    earliest: float  # on the clock of `Pauses`
    latest: float
    ending: Break
    is_clear: bool  # whether the words on either side of it are known


def find_cuts(tokens: list[Token], pauses: Pauses) -> list[Cut]:
    """Return the cuts in their order.

    Each pause goes to the gap that explains it best, by its distance and its punctuation. A gap
    that gets several pauses takes the one that is near and long.
    """
    gaps = _gaps(tokens, float(pauses.on_clock[-1]))
    earliest = np.maximum.accumulate([gap.earliest for gap in gaps])
    latest = np.maximum.accumulate([gap.latest for gap in gaps])
    odds = np.array([_ODDS[gap.ending] for gap in gaps])
    fullness = (pauses.lengths / _FULL_PAUSE_SECONDS).clip(max=1)
    fullness[[0, -1]] = 1
    best: dict[int, tuple[float, Cut]] = {}
    for pause, at in enumerate(pauses.on_clock):
        near = slice(
            np.searchsorted(latest, at - _FURTHEST_SECONDS),
            np.searchsorted(earliest, at + _FURTHEST_SECONDS),
        )
        distances = np.maximum(earliest[near] - at, at - latest[near]).clip(min=0)
        weights = np.exp(-distances / _TIME_ERROR_SECONDS) * odds[near] ** fullness[pause]
        if not len(weights):
            continue
        nearest = int(weights.argmax())
        number = int(near.start) + nearest
        certainty = float(weights[nearest] / weights.sum())
        merit = certainty * fullness[pause] * np.exp(-distances[nearest] / _FURTHEST_SECONDS)
        if certainty >= _LEAST_CERTAINTY and merit > best.get(number, (0, None))[0]:
            gap = gaps[number]
            cut = Cut(gap.stop, gap.first, pause, gap.ending, fullness[pause], certainty)
            best[number] = merit, cut
    return [cut for number, (_, cut) in sorted(best.items()) if gaps[number].is_clear]


def _gaps(tokens: list[Token], end: float) -> list[_Gap]:
    heard = [number for number, token in enumerate(tokens) if token.start is not None]
    gaps = []
    for before, after in itertools.pairwise([-1, *heard, len(tokens)]):
        earliest = tokens[before].end if before >= 0 else 0.0
        latest = tokens[after].start if after < len(tokens) else end
        assert earliest is not None
        assert latest is not None
        # Words that were not heard may lie on either side of the pause.
        places = range(before + 1, after + 1)
        faults = [at for at in places[:-1] if tokens[at].fault]
        stop = faults[0] if faults else max(places, key=lambda at: _break_at(tokens, at))
        first = faults[-1] + 1 if faults else stop
        ending = min(_break_at(tokens, stop), _break_at(tokens, first))
        are_sure = all(_is_sure(token) for token in tokens[max(0, before) : after + 1])
        is_clear = ending == Break.SENTENCE or are_sure
        gaps.append(_Gap(stop, first, earliest, latest, ending, is_clear))
    return gaps


def _break_at(tokens: list[Token], at: int) -> Break:
    """Return the break before the token `at`."""
    return Break.SENTENCE if at in (0, len(tokens)) else tokens[at - 1].ending


def _is_sure(token: Token) -> bool:
    return bool(token.fault) or (token.start is not None and 2 * token.matches >= token.letters)
