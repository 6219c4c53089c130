"""Scores a growing hypothesis with a word list, a language model and hotwords in a beam search."""

import functools
import math
from collections.abc import Collection
from typing import NamedTuple

from ..text.scoring import stands_alone
from .hotwords import Hotwords, Matches
from .ngram import END, START, UNKNOWN, NGram, Words

_CACHED_SCORES = 50_000


class Spelled(NamedTuple):
    """The scorer's state for one prefix: its score, its last words and its unfinished word."""

    score: float = 0.0  # -inf if the text has a word that is not in the word list
    history: Words = (START,)
    partial: str = ""
    matches: Matches = ()
    expected: float = 0.0  # What the unfinished word or hotword adds so far. Only pruning uses it.


class UnknownCost(NamedTuple):
    """What a word costs that the language model lacks, as a negative natural log probability.

    The cost grows with the word's length. At one price for any length, the search would save by
    joining words.
    """

    per_letter: float
    least_letters: float = 0.0  # A shorter word pays for this many, or fragments would be cheap.

    @classmethod
    def for_model(cls, model: NGram) -> "UnknownCost":
        """Return the cost at which a word of average length equals the rarest word of `model`.

        The price of <unk> is only an upper limit, since many tools write an arbitrary one or none.
        """
        rarest = min(model.score((), word)[0] for word in model.vocabulary)
        mean_length = sum(map(len, model.vocabulary)) / len(model.vocabulary)
        return cls(-max(rarest, model.score((), UNKNOWN)[0]) / mean_length, mean_length / 2)

    def scaled(self, factor: float) -> "UnknownCost":
        return self._replace(per_letter=factor * self.per_letter)

    def of(self, word: str) -> float:
        return self.per_letter * max(len(word), self.least_letters)


class WordScorer:
    """Allows only `words`, and adds `weight` * the `model` score + `bonus` for each word.

    A word that `model` lacks pays the `unknown` cost if that is given, and else that of <unk>.
    """

    def __init__(
        self,
        words: Collection[str] | None = None,
        model: NGram | None = None,
        weight: float = 1.0,
        bonus: float = 0.0,
        unknown: UnknownCost | None = None,
        hotwords: Hotwords | None = None,
    ) -> None:
        self._words = None if words is None else set(words)
        self._prefixes = {word[:n] for word in words or () for n in range(1, len(word) + 1)}
        self._model = model
        self._weight = weight
        self._bonus = bonus
        self._unknown = unknown
        self._hotwords = hotwords
        self._score_word = functools.lru_cache(_CACHED_SCORES)(self._log_probability)

    def extend(self, state: Spelled, text: str) -> Spelled:
        """Return the state after `text` is appended to the prefix."""
        for letter in text:
            if letter == " ":
                state = self._end_word(state)
            elif stands_alone(letter):  # A Chinese character is a word of its own.
                state = self._end_word(self._add_letter(self._end_word(state), letter))
            elif self._words is None or state.partial + letter in self._prefixes:
                state = self._add_letter(state, letter)
            else:
                return Spelled(-math.inf)
        expected = self._expected(state)
        return state._replace(expected=expected) if expected != state.expected else state

    def final_score(self, state: Spelled) -> float:
        """Return the score of a complete hypothesis, including the end of the sentence."""
        state = self._end_word(state)
        return state.score + self._weight * self._score_word(state.history, END)[0]

    def _add_letter(self, state: Spelled, letter: str) -> Spelled:
        matches = state.matches
        if self._hotwords:
            matches, _ = self._hotwords.advance(matches, letter, starts_word=not state.partial)
        return Spelled(state.score, state.history, state.partial + letter, matches)

    def _end_word(self, state: Spelled) -> Spelled:
        word = state.partial
        if not word:
            return state
        if self._words is not None and word not in self._words:
            return Spelled(-math.inf)
        log_probability, history = self._score_word(state.history, word)
        score = state.score + self._weight * log_probability + self._bonus
        matches = state.matches
        if self._hotwords:
            matches, earned = self._hotwords.advance(matches, " ", starts_word=False)
            score += earned
        return Spelled(score, history, "", matches)

    def _log_probability(self, history: Words, word: str) -> tuple[float, Words]:
        if not self._model:
            return 0.0, history
        score, history = self._model.score(history, word)
        is_spelled_out = word != END and not stands_alone(word[0])
        if self._unknown and is_spelled_out and not self._model.knows(word):
            # What the history says about an unknown word in this place still counts.
            score -= self._model.score((), UNKNOWN)[0] + self._unknown.of(word)
        return score, history

    def _expected(self, state: Spelled) -> float:
        """Charge an unknown word early. Otherwise, prefixes that never end it fill the beam."""
        expected = self._hotwords.expected(state.matches) if self._hotwords else 0.0
        if self._model and self._unknown and not self._model.knows_start(state.partial):
            expected -= self._weight * self._unknown.of(state.partial)
        return expected
