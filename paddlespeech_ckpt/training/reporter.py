"""Collects the values that a step reports, for the extensions that log them."""

import math
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from numbers import Real
from typing import Any

_observations: ContextVar[dict[str, Any] | None] = ContextVar("observations", default=None)


@contextmanager
def scope(observations: dict[str, Any]) -> Iterator[None]:
    """Collect in `observations` what is reported inside the block, also through PaddleSpeech."""
    # Its updaters and evaluators call its own `report`, which writes to its own scope.
    theirs = sys.modules.get("paddlespeech.t2s.training.reporter")
    token = _observations.set(observations)
    try:
        with theirs.scope(observations) if theirs else nullcontext():
            yield
    finally:
        _observations.reset(token)


def get_observations() -> dict[str, Any] | None:
    return _observations.get()


def report(name: str, value: Any) -> None:
    """Put a value in the current scope. Outside any scope, do nothing."""
    observations = get_observations()
    if observations is not None:
        observations[name] = value


def as_number(value: Any) -> float | None:
    """A number, or an array or tensor of one element, as a float; anything else as None."""
    if isinstance(value, Real):
        return float(value)
    if hasattr(value, "item") and all(size == 1 for size in getattr(value, "shape", [0])):
        return as_number(value.item())
    return None


def to_float(value: Any) -> float:
    """Like `float`, but also for a tensor of shape [1], which recent NumPy refuses."""
    return float(value.item() if hasattr(value, "item") else value)


def numbers_in(observations: Mapping[str, Any]) -> dict[str, float]:
    """The observations that are single numbers, as floats."""
    numbers = {str(name): as_number(value) for name, value in observations.items()}
    return {name: number for name, number in numbers.items() if number is not None}


class Summary:
    """A weighted mean and standard deviation, updated one value at a time (West, 1979)."""

    def __init__(self) -> None:
        self._weight = self._mean = self._squared_deviations = 0.0

    def add(self, value: Any, weight: Any = 1) -> None:
        value = to_float(value)
        weight = to_float(weight)
        if weight:
            self._weight += weight
            distance = value - self._mean
            self._mean += distance * weight / self._weight
            self._squared_deviations += weight * distance * (value - self._mean)

    def compute_mean(self) -> float:
        return self._mean if self._weight else math.nan

    def make_statistics(self) -> tuple[float, float]:
        deviation = (
            math.sqrt(max(self._squared_deviations, 0) / self._weight) if self._weight else math.nan
        )
        return self.compute_mean(), deviation

    def state_dict(self) -> list[float]:
        return [self._weight, self._mean, self._squared_deviations]

    def set_state_dict(self, state: list[float]) -> None:
        self._weight, self._mean, self._squared_deviations = state


class DictSummary:
    """A `Summary` for each name. A value is a number or `(number, weight)`; others are ignored."""

    def __init__(self) -> None:
        self._summaries: dict[str, Summary] = {}

    def add(self, d: Mapping[str, Any]) -> None:
        for name, entry in d.items():
            value, weight = entry if isinstance(entry, tuple) and len(entry) == 2 else (entry, 1)
            number = as_number(value)
            if number is not None:
                self._summaries.setdefault(name, Summary()).add(number, weight)

    def compute_mean(self) -> dict[str, float]:
        return {name: summary.compute_mean() for name, summary in self._summaries.items()}

    def make_statistics(self) -> dict[str, float]:
        statistics = {}
        for name, summary in self._summaries.items():
            statistics[name], statistics[f"{name}.std"] = summary.make_statistics()
        return statistics

    def state_dict(self) -> dict[str, list[float]]:
        return {name: summary.state_dict() for name, summary in self._summaries.items()}

    def set_state_dict(self, state: Mapping[str, list[float]]) -> None:
        self._summaries = {name: Summary() for name in state}
        for name, summary in self._summaries.items():
            summary.set_state_dict(state[name])
