"""CTC greedy search, prefix beam search and forced alignment on [frames, tokens] scores."""

import heapq
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .word_scorer import Spelled, WordScorer

Prefix = tuple[int, ...]


class Hypothesis(NamedTuple):
    tokens: Prefix
    acoustic: float  # log probability, summed over all alignments
    words: float  # the score from the word list, the language model and the hotwords


def greedy(log_probabilities: np.ndarray, blank: int = 0) -> Prefix:
    """Return the best path's tokens, with repeats merged and blanks removed."""
    path = log_probabilities.argmax(-1).tolist()
    return tuple(token for token, _ in itertools.groupby(path) if token != blank)


def _log_add(a: float, b: float) -> float:
    high, low = (a, b) if a > b else (b, a)
    return high if low == -math.inf else high + math.log1p(math.exp(low - high))


def beam_search(
    log_probabilities: np.ndarray,
    width: int,
    spellings: Sequence[str],
    scorer: WordScorer,
    margin: float = 12.0,
    blank: int = 0,
) -> list[Hypothesis]:
    """Return the hypotheses of a prefix beam search, best first (Hannun et al., arXiv 1408.2873).

    `width` is the beam size, and `spellings` gives each token's text for `scorer`. In each frame,
    only the `width` likeliest tokens within `margin` of the best log probability are tried.
    """
    # For each prefix: its log probability ending in a blank, and ending in its last token.
    beam: dict[Prefix, list[float]] = {(): [0.0, -math.inf]}
    spelled: dict[Prefix, Spelled] = {(): Spelled()}
    for frame in log_probabilities:
        near = np.flatnonzero(frame >= frame.max() - margin)
        likeliest = near[np.argsort(-frame[near])][:width].tolist()
        candidates = [(token, float(frame[token])) for token in likeliest if token != blank]
        # A prefix stays the same if the frame is a blank or repeats its last token.
        next_beam = {}
        for prefix, (after_blank, last) in beam.items():
            last_token = prefix[-1] if prefix else blank
            next_beam[prefix] = [
                _log_add(after_blank, last) + float(frame[blank]),
                last + float(frame[last_token]),
            ]
        for prefix, (after_blank, last) in beam.items():
            for token, log_probability in candidates:
                extended = (*prefix, token)
                if extended not in spelled:
                    spelled[extended] = scorer.extend(spelled[prefix], spellings[token])
                before = after_blank if prefix[-1:] == (token,) else _log_add(after_blank, last)
                ends = next_beam.setdefault(extended, [-math.inf, -math.inf])
                ends[1] = _log_add(ends[1], before + log_probability)
        scores = (
            (_log_add(*ends) + spelled[prefix].score + spelled[prefix].expected, prefix)
            for prefix, ends in next_beam.items()
        )
        beam = {
            prefix: next_beam[prefix]
            for score, prefix in heapq.nlargest(width, scores)
            if score > -math.inf
        }
        spelled = {prefix: spelled[prefix] for prefix in beam}
    found = [
        Hypothesis(p, _log_add(*ends), scorer.final_score(spelled[p])) for p, ends in beam.items()
    ]
    allowed = [hypothesis for hypothesis in found if hypothesis.words > -math.inf]
    if not allowed:
        allowed = [_without_last_word(hypothesis, spellings) for hypothesis in found]
    return sorted(allowed, key=lambda hypothesis: -hypothesis.acoustic - hypothesis.words)


def _without_last_word(hypothesis: Hypothesis, spellings: Sequence[str]) -> Hypothesis:
    """Drop the unfinished last word, for audio that ends in the middle of a listed word."""
    starts = [at for at, token in enumerate(hypothesis.tokens) if spellings[token].startswith(" ")]
    return Hypothesis(hypothesis.tokens[: max(starts, default=0)], hypothesis.acoustic, 0.0)


def token_frames(
    log_probabilities: np.ndarray, tokens: Sequence[int], blank: int = 0
) -> list[tuple[int, int]]:
    """Return each token's first frame and the frame after its last, by Viterbi alignment."""
    states = np.full(2 * len(tokens) + 1, blank)
    states[1::2] = tokens
    may_skip = np.concatenate([[False, False], states[2:] != states[:-2]])[: len(states)]
    best = np.concatenate([[0], np.full(len(states) - 1, -np.inf)])
    backpointers = np.zeros((len(log_probabilities), len(states)), np.int8)
    for frame, row in enumerate(log_probabilities):
        earlier = np.concatenate([[-np.inf, -np.inf], best])
        options = np.stack([best, earlier[1:-1], np.where(may_skip, earlier[:-2], -np.inf)])
        backpointers[frame] = options.argmax(0)
        best = options.max(0) + row[states]
    state = len(states) - 1 - int(best[::-1][:2].argmax())
    path = np.zeros(len(backpointers), int)
    for frame in reversed(range(len(backpointers))):
        path[frame] = state
        state -= int(backpointers[frame, state])
    edges = np.searchsorted(path, np.arange(1, len(states))).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))
