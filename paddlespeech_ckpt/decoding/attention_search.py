"""Beam search with an attention decoder, over a batch of windows. Greedy is a beam of one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from .hotwords import TokenHotwords

# People repeat themselves too, so a loop has to be both frequent and long.
_LOOP_REPEATS = 4
_LOOP_TOKENS = 32
_SPARE_WINDOWS = 0.25  # Dropping finished windows copies the cache, so it waits for this share.


class Scorer(Protocol):
    """The decoder, after it has read the prompt of each window."""

    def first(self) -> np.ndarray:
        """The logits [windows, vocabulary] of the first token."""

    def advance(self, parents: Sequence[int], tokens: Sequence[int]) -> np.ndarray:
        """Extend the rows `parents` of the previous result by `tokens`, and give their logits."""

    def keep_windows(self, windows: Sequence[int]) -> None:
        """Forget the audio of all other windows. They are counted among those kept so far."""


@dataclass(frozen=True)
class Hypothesis:
    tokens: tuple[int, ...] = ()  # without the prompt and the end token
    log_probability: float = 0.0
    is_stuck: bool = False  # whether it was cut off, in a loop or at its limit
    probabilities: tuple[float, ...] = ()  # of each token, also of those cut off with a loop

    @property
    def mean_log_probability(self) -> float:
        return self.log_probability / (len(self.tokens) + 1)


@dataclass(frozen=True)
class SearchRules:
    end: int  # the token that ends a text
    suppressed: np.ndarray  # tokens that are never chosen
    suppressed_at_first: np.ndarray  # and those that do not begin a text
    beam_size: int = 1
    stops_loops: bool = True
    temperature: float = 0.0  # Above zero, tokens are sampled.
    hotwords: TokenHotwords | None = None


class _Beam:
    """The search in one window."""

    def __init__(self, rules: SearchRules, limit: int) -> None:
        self.rules = rules
        self.limit = limit
        self.alive = [Hypothesis()]
        self.finished: list[Hypothesis] = []
        # Each window has its own generator, so that its text does not depend on its batch.
        self._rng = np.random.default_rng(round(100 * rules.temperature))

    def extend(self, logits: np.ndarray) -> list[int]:
        """Take one step with the logits of `alive`, and return the parent of each new member."""
        rules = self.rules
        before = self.alive
        scores = self._log_probabilities(logits[: len(before)])
        scores += np.array([[hypothesis.log_probability] for hypothesis in before], scores.dtype)
        self.alive = []
        parents = []
        for parent, token in self._ranked(scores):
            tokens = before[parent].tokens
            score = float(scores[parent, token])
            earlier = before[parent].probabilities
            probabilities = (*earlier, math.exp(min(0, score - before[parent].log_probability)))
            longer = Hypothesis((*tokens, token), score, probabilities=probabilities)
            if token == rules.end:
                self.finished.append(Hypothesis(tokens, score, probabilities=earlier))
            elif stuck := self._if_stuck(longer):
                self.finished.append(stuck)
            else:
                self.alive.append(longer)
                parents.append(parent)
            if len(self.alive) == rules.beam_size:
                break
        if self._is_done():
            self.alive = []
            parents = []
        return parents

    def _is_done(self) -> bool:
        """Short texts finish first, so the search goes on while a longer one is ahead."""
        if not self.alive or len(self.finished) < self.rules.beam_size:
            return not self.alive
        leader = self.alive[0]
        return leader.log_probability / len(leader.tokens) <= self.best().mean_log_probability

    def best(self) -> Hypothesis:
        return max(self.finished, key=lambda h: (not h.is_stuck, h.mean_log_probability))

    def _log_probabilities(self, logits: np.ndarray) -> np.ndarray:
        scores = logits.copy()
        if self.rules.hotwords:
            for row, hypothesis in zip(scores, self.alive, strict=True):
                self.rules.hotwords.favour(row, hypothesis.tokens)
        scores[:, self.rules.suppressed] = -np.inf
        if not self.alive[0].tokens:
            scores[:, self.rules.suppressed_at_first] = -np.inf
        scores -= scores.max(axis=1, keepdims=True)
        scores -= np.log(np.exp(scores).sum(axis=1, keepdims=True))
        return scores

    def _ranked(self, scores: np.ndarray) -> list[tuple[int, int]]:
        """Enough (hypothesis, token) pairs to fill the beam or to end the search, best first."""
        flat = scores.ravel()
        if self.rules.temperature:  # The largest score with Gumbel noise is a sample.
            flat = flat + self.rules.temperature * self._rng.gumbel(size=len(flat))
        if self.rules.beam_size == 1:
            return [divmod(int(flat.argmax()), scores.shape[1])]
        count = min(2 * self.rules.beam_size, len(flat))
        best = np.argpartition(flat, -count)[-count:]
        ranked = best[np.argsort(-flat[best], kind="stable")]
        return [divmod(int(index), scores.shape[1]) for index in ranked]

    def _if_stuck(self, hypothesis: Hypothesis) -> Hypothesis | None:
        tokens = without_loop(hypothesis.tokens) if self.rules.stops_loops else hypothesis.tokens
        if len(tokens) < len(hypothesis.tokens) or len(tokens) >= self.limit:
            return replace(hypothesis, tokens=tokens, is_stuck=True)
        return None


def without_loop(tokens: tuple[int, ...]) -> tuple[int, ...]:
    """If `tokens` end in a loop, they are cut after its first round. Otherwise they are kept."""
    for period in range(1, len(tokens) // _LOOP_REPEATS + 1):
        repeats = max(_LOOP_REPEATS, -(-_LOOP_TOKENS // period))
        if tokens[-period * repeats :] == tokens[-period:] * repeats:
            return tokens[: -period * (repeats - 1)]
    return tokens


def search(scorer: Scorer, rules: SearchRules, limits: Sequence[int]) -> list[Hypothesis]:
    """The best hypothesis for each window. `limits` are the most tokens that each may have."""
    beams = batch = [_Beam(rules, limit) for limit in limits]
    logits = scorer.first()
    while True:
        width = len(logits) // len(batch)
        parents = [
            beam.extend(logits[number * width :]) if beam.alive else []
            for number, beam in enumerate(batch)
        ]
        kept = [number for number, beam in enumerate(batch) if beam.alive]
        if not kept:
            return [beam.best() for beam in beams]
        if len(kept) <= (1 - _SPARE_WINDOWS) * len(batch):
            scorer.keep_windows(kept)
        else:
            kept = list(range(len(batch)))
        # Every window takes `beam_size` rows. Those that it does not need are ignored.
        rows = []
        tokens = []
        for number in kept:
            spare = rules.beam_size - len(parents[number])
            rows += [number * width + parent for parent in parents[number] + [0] * spare]
            tokens += [h.tokens[-1] for h in batch[number].alive] + [rules.end] * spare
        batch = [batch[number] for number in kept]
        logits = scorer.advance(rows, tokens)
