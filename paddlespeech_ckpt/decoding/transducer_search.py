"""Greedy and beam search with a transducer, RNN-T or TDT, over a batch of utterances."""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

import numpy as np

from .word_scorer import Spelled, WordScorer

_MOST_LABELS_IN_A_FRAME = 10
_MARGIN = 10.0  # A choice or a hypothesis so far behind the best log probability is dropped.


class Steps(Protocol):
    """The predictor and the joint network. Every array has one row for each hypothesis."""

    blank: int
    durations: int  # how many of the last logits stand for a move by 0, 1, ... frames

    def predict(
        self, tokens: np.ndarray, states: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Read one token each, and return the outputs and the new states. None is the start."""

    def join(self, audio: np.ndarray, text: np.ndarray) -> np.ndarray:
        """The logits for a frame of the encoder and an output of `predict`."""


class Emission(NamedTuple):
    token: int
    frame: int
    frames: int  # how long it lasts, at least 1
    log_probability: float


def greedy(steps: Steps, audio: np.ndarray, lengths: np.ndarray) -> list[list[Emission]]:
    """The likeliest choice at each step. `audio` is [batch, frames, width]."""
    count = len(audio)
    text, states = steps.predict(np.full(count, steps.blank), None)
    frames = np.zeros(count, int)
    in_frame = np.zeros(count, int)
    found: list[list[Emission]] = [[] for _ in range(count)]
    while len(active := np.flatnonzero(frames < lengths)):
        scores, move_scores = _scores(steps, audio[active, frames[active]], text[active])
        tokens = scores.argmax(axis=1)
        moves = move_scores.argmax(axis=1)
        is_label = tokens != steps.blank
        for row in np.flatnonzero(is_label):
            number = active[row]
            token = int(tokens[row])
            lasting = max(1, int(moves[row]))
            score = float(scores[row, token])
            found[number].append(Emission(token, int(frames[number]), lasting, score))
        if len(read := active[is_label]):
            text[read], states[read] = steps.predict(tokens[is_label], states[read])
        in_frame[active] += 1
        moves = np.maximum(moves, ~is_label | (in_frame[active] >= _MOST_LABELS_IN_A_FRAME))
        frames[active] += moves
        in_frame[active[moves > 0]] = 0
    return found


def _scores(steps: Steps, audio: np.ndarray, text: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The log probabilities of the tokens, and of the moves. RNN-T's only move is by 0."""
    logits = steps.join(audio, text)
    if not steps.durations:
        return _log_softmax(logits), np.zeros((len(logits), 1))
    return _log_softmax(logits[:, : -steps.durations]), _log_softmax(logits[:, -steps.durations :])


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


@dataclass(frozen=True)
class _Hypothesis:
    tokens: tuple[int, ...] = ()
    frame: int = 0
    acoustic: float = 0.0  # log probability, summed over the alignments that were met
    spelled: Spelled = field(default_factory=Spelled)
    emissions: tuple[Emission, ...] = ()  # of the likeliest of those alignments
    in_frame: int = 0

    @property
    def score(self) -> float:
        return self.acoustic + self.spelled.score + self.spelled.expected


class _Beam:
    """The search in one utterance. Each round extends the hypotheses that are furthest behind."""

    def __init__(
        self, length: int, width: int, blank: int, spellings: Sequence[str], scorer: WordScorer
    ) -> None:
        self._length = length
        self._width = width
        self._blank = blank
        self._spellings = spellings
        self._scorer = scorer
        self.hypotheses = [_Hypothesis()]
        # The predictor's output and state, by the tokens that it has read.
        self.predicted: dict[tuple[int, ...], tuple[np.ndarray, np.ndarray]] = {}

    def due(self) -> list[_Hypothesis]:
        """A shorter text goes first, so that all ways to a longer one meet before it goes on."""
        unfinished = [h for h in self.hypotheses if h.frame < self._length]
        first = min(((h.frame, len(h.tokens)) for h in unfinished), default=None)
        return [h for h in unfinished if (h.frame, len(h.tokens)) == first]

    def extend(self, due: list[_Hypothesis], scores: np.ndarray, move_scores: np.ndarray) -> None:
        merged = {(h.tokens, h.frame): h for h in self.hypotheses}
        for hypothesis, by_token, by_move in zip(due, scores, move_scores, strict=True):
            del merged[hypothesis.tokens, hypothesis.frame]
            for longer in self._successors(hypothesis, by_token, by_move):
                key = longer.tokens, longer.frame
                merged[key] = _merged(merged[key], longer) if key in merged else longer
        best = heapq.nlargest(self._width, merged.values(), key=lambda h: h.score)
        self.hypotheses = [h for h in best if h.score >= best[0].score - _MARGIN]
        needed = {tokens for h in self.hypotheses for tokens in (h.tokens, h.tokens[:-1])}
        self.predicted = {key: value for key, value in self.predicted.items() if key in needed}

    def best(self) -> list[Emission]:
        def final_score(hypothesis: _Hypothesis) -> tuple[float, float]:
            words = self._scorer.final_score(hypothesis.spelled)
            return hypothesis.acoustic + words, hypothesis.score

        return list(max(self.hypotheses, key=final_score).emissions)

    def _successors(
        self, before: _Hypothesis, by_token: np.ndarray, by_move: np.ndarray
    ) -> list[_Hypothesis]:
        moves = _likeliest(by_move, len(by_move))
        successors = []
        for move in moves:
            frame = min(before.frame + max(1, move), self._length)
            acoustic = before.acoustic + float(by_token[self._blank] + by_move[move])
            successors.append(replace(before, frame=frame, acoustic=acoustic, in_frame=0))
        for token in _likeliest(by_token, self._width):
            if token == self._blank:
                continue
            spelled = self._scorer.extend(before.spelled, self._spellings[token])
            for move in moves if spelled.score > -math.inf else ():
                in_frame = 0 if move else before.in_frame + 1
                if in_frame > _MOST_LABELS_IN_A_FRAME:
                    continue
                emission = Emission(token, before.frame, max(1, move), float(by_token[token]))
                successors.append(
                    _Hypothesis(
                        (*before.tokens, token),
                        min(before.frame + move, self._length),
                        before.acoustic + emission.log_probability + float(by_move[move]),
                        spelled,
                        (*before.emissions, emission),
                        in_frame,
                    )
                )
        return successors


def _likeliest(scores: np.ndarray, count: int) -> list[int]:
    near = np.flatnonzero(scores >= scores.max() - _MARGIN)
    return near[np.argsort(-scores[near])][:count].tolist()


def _merged(one: _Hypothesis, other: _Hypothesis) -> _Hypothesis:
    likelier = max(one, other, key=lambda hypothesis: hypothesis.acoustic)
    return replace(likelier, acoustic=float(np.logaddexp(one.acoustic, other.acoustic)))


def beam_search(
    steps: Steps,
    audio: np.ndarray,
    lengths: np.ndarray,
    width: int,
    spellings: Sequence[str],
    scorer: WordScorer,
) -> list[list[Emission]]:
    """Each utterance's best text, also by `scorer`, which reads the tokens' `spellings`."""
    beams = [_Beam(int(length), width, steps.blank, spellings, scorer) for length in lengths]
    text, states = steps.predict(np.array([steps.blank]), None)
    for beam in beams:
        beam.predicted[()] = text[0], states[0]
    while rounds := [(number, due) for number, beam in enumerate(beams) if (due := beam.due())]:
        rows = [(number, hypothesis) for number, due in rounds for hypothesis in due]
        _predict_missing(steps, [(beams[number], h.tokens) for number, h in rows])
        frames = np.stack([audio[number, h.frame] for number, h in rows])
        texts = np.stack([beams[number].predicted[h.tokens][0] for number, h in rows])
        scores, move_scores = _scores(steps, frames, texts)
        start = 0
        for number, due in rounds:
            own = slice(start, start + len(due))
            beams[number].extend(due, scores[own], move_scores[own])
            start = own.stop
    return [beam.best() for beam in beams]


def _predict_missing(steps: Steps, wanted: list[tuple[_Beam, tuple[int, ...]]]) -> None:
    missing = [(beam, tokens) for beam, tokens in wanted if tokens not in beam.predicted]
    if not missing:
        return
    last_tokens = np.array([tokens[-1] for _, tokens in missing])
    before = np.stack([beam.predicted[tokens[:-1]][1] for beam, tokens in missing])
    for (beam, tokens), *predicted in zip(
        missing, *steps.predict(last_tokens, before), strict=True
    ):
        beam.predicted[tokens] = predicted[0], predicted[1]
