"""Follows the words and phrases that a beam search should favour, letter by letter."""

from collections.abc import Iterable

from ..text.scoring import words

# The starts of phrases that a hypothesis ends in, the longest first. A space ends each word.
Matches = tuple[str, ...]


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
