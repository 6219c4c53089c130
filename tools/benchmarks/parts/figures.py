"""Taking turns, and the rows of the table."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")

HEADER = "| Measure | Ours | Against | Theirs | Ratio |\n|---|---|---|---|---|"


def alternate(rounds: int, *sides: Callable[[], T]) -> list[list[T]]:
    """Each side's results. They take turns, so that a machine's slow spell hits all of them."""
    results = [[side() for side in sides] for _ in range(rounds)]
    return [list(column) for column in zip(*results, strict=True)]


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def row(measure: str, ours: Sequence[float], against: str, theirs: Sequence[float]) -> str:
    """The ratio is taken within each round."""
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    return f"| {measure} | {_spread(ours)} | {against} | {_spread(theirs)} | {_spread(ratios)} |"


def _spread(values: Sequence[float]) -> str:
    """The median, and the range."""
    middle, low, high = (
        f"{float(f'{v:.3g}'):g}" for v in (statistics.median(values), min(values), max(values))
    )
    return middle if len(values) == 1 else f"{middle} ({low} to {high})"
