"""What a word list and a language model say of a text, as it is spelled letter by letter."""

import math
from collections.abc import Collection
from typing import NamedTuple

from .ngram import END, START, NGram, Words
from .scoring import stands_alone


class Spelled(NamedTuple):
    score: float = 0.0  # -inf once the word list is left
    history: Words = (START,)
    partial: str = ""


class WordScorer:
    def __init__(
        self,
        words: Collection[str] | None = None,
        model: NGram | None = None,
        weight: float = 1.0,
        bonus: float = 0.0,
    ) -> None:
        self._words = None if words is None else set(words)
        self._beginnings = {word[:n] for word in words or () for n in range(1, len(word) + 1)}
        self._model, self._weight, self._bonus = model, weight, bonus

    def extend(self, so_far: Spelled, text: str) -> Spelled:
        for letter in text:
            if letter == " " or stands_alone(letter):
                so_far = self._end_word(self._end_word(so_far)._replace(partial=letter.strip()))
            elif self._words is None or so_far.partial + letter in self._beginnings:
                so_far = Spelled(so_far.score, so_far.history, so_far.partial + letter)
            else:
                return Spelled(-math.inf)
        return so_far

    def final_score(self, so_far: Spelled) -> float:
        score, history, _ = self._end_word(so_far)
        return score + (self._weight * self._model.score(history, END)[0] if self._model else 0)

    def _end_word(self, so_far: Spelled) -> Spelled:
        score, history, word = so_far
        if not word:
            return so_far
        if self._words is not None and word not in self._words:
            return Spelled(-math.inf)
        if self._model:
            log_probability, history = self._model.score(history, word)
            score += self._weight * log_probability
        return Spelled(score + self._bonus, history)
