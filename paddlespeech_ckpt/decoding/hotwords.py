"""Follows the words and phrases that a beam search should favour."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from ..text.scoring import words

# The starts of phrases that a hypothesis ends in, the longest first. A space ends each word.
Matches = tuple[str, ...]

_CONTINUING = 2  # times the bonus. A phrase that has begun is seldom a false alarm.


class Hotwords:
    """Gives `bonus` for each letter of one of the `phrases`, where it stands as whole words."""

    def __init__(self, phrases: Iterable[str], bonus: float) -> None:
        self._phrases = {"".join(f"{word} " for word in words(phrase)) for phrase in phrases}
        self._starts = {phrase[:n] for phrase in self._phrases for n in range(1, len(phrase))}
        self._bonus = bonus

    def advance(self, matches: Matches, letter: str, starts_word: bool) -> tuple[Matches, float]:
        """Return the matches after `letter`, and the bonus for the phrases that it completes."""
        longer = [match + letter for match in ((*matches, "") if starts_word else matches)]
        earned = sum(self._worth(match) for match in longer if match in self._phrases)
        return tuple(match for match in longer if match in self._starts), earned

    def expected(self, matches: Matches) -> float:
        """Return the bonus so far of the longest unfinished match, which keeps it in the beam."""
        return self._worth(matches[0]) if matches else 0.0

    def _worth(self, match: str) -> float:
        return self._bonus * (len(match) - match.count(" "))


class TokenHotwords:
    """For a search over subwords: gives `bonus` to each token that begins or continues a phrase.

    Args:
        phrases: Each as its tokens.
    """

    def __init__(self, phrases: Iterable[Sequence[int]], bonus: float) -> None:
        self._following: dict[tuple[int, ...], set[int]] = defaultdict(set)
        for phrase in phrases:
            for count, token in enumerate(phrase):
                self._following[tuple(phrase[:count])].add(token)
        self._longest = max(map(len, self._following), default=0)
        self._bonus = bonus

    def favour(self, logits: np.ndarray, tokens: tuple[int, ...]) -> None:
        """Add the bonuses to the `logits` of the token after `tokens`."""
        ends = (tokens[-count:] for count in range(1, min(len(tokens), self._longest) + 1))
        continuing = {token for end in ends for token in self._following.get(end, ())}
        logits[list(self._following.get((), set()) - continuing)] += self._bonus
        logits[list(continuing)] += _CONTINUING * self._bonus
