"""Finds the decoding weights that give the fewest word errors on a dev set."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

Weights = Mapping[str, float]

CANDIDATES: Mapping[str, Sequence[float]] = {
    "lm_weight": (0, 0.15, 0.3, 0.5, 0.75, 1, 1.5, 2),
    "word_bonus": (-2, -1, 0, 0.5, 1, 1.5, 2, 3, 4),
    "unknown_weight": (0.5, 1, 2, 4, 8),
    "hotword_bonus": (0, 0.5, 1, 2, 3),
    "attention_weight": (0, 0.3, 0.5, 0.7, 1),
}


@dataclass(frozen=True)
class Trial:
    weights: Weights
    wer: float
    cer: float

    def __lt__(self, other: "Trial") -> bool:
        return (self.wer, self.cer) < (other.wer, other.cer)


def tune(start: Weights, score: Callable[[Weights], tuple[float, float]]) -> list[Trial]:
    """Try the `CANDIDATES` for one weight at a time, until none improves (coordinate descent).

    `score` returns the WER and the CER that some weights give; CER decides between equal WERs.
    Returns the trial of `start`, and then each one that was better than all before it.
    """

    @functools.cache
    def attempt(*values: float) -> Trial:
        weights = dict(zip(start, values, strict=True))
        return Trial(weights, *score(weights))

    improvements = [attempt(*start.values())]
    while True:
        count = len(improvements)
        for key in start:
            best = improvements[-1]
            # Of equally good values, take the one that changes the least.
            nearest_first = sorted(CANDIDATES[key], key=lambda v: abs(v - best.weights[key]))
            trial = min(attempt(*{**best.weights, key: value}.values()) for value in nearest_first)
            if trial < best:
                improvements.append(trial)
        if len(improvements) == count:
            return improvements
