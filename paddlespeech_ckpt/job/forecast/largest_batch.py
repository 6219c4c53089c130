"""Finds the largest `data.batch_seconds` that fits without splitting. It calls no collective."""

import dataclasses
import math
from dataclasses import dataclass
from enum import Enum, auto

from ...data.batching.epochs import Epochs
from ...data.batching.examples import batched_seconds
from ...data.batching.loader import StepLoader
from ...devices import device
from ...process.memory import memory_for_this_rank, peak_resident
from ...training.step.updater import RecipeUpdater
from ..setup import Setup

_MOST_GROWTH = 32  # times the recipe's value
_CLOSE_ENOUGH = 1.1  # the ratio between a value that fits and one that does not
_GROWTH_ON_CPU = 4
_USABLE_ON_CPU = 2 / 3  # Batches of many shapes leave holes in the heap.


class Basis(Enum):
    TRIED = auto()  # and a little more has failed
    AT_LEAST = auto()  # The search has ended without a failure.
    ESTIMATED = auto()


@dataclass(frozen=True)
class LargestBatch:
    seconds: float
    basis: Basis


class BatchTrials:
    """Tries the hardest batches that some value of `data.batch_seconds` would give.

    Args:
        setup: The run's data.
        updater: It computes the trials, with room for its state.
        step: The step to compute, which is late enough to train every network.
    """

    def __init__(self, setup: Setup, updater: RecipeUpdater, step: int) -> None:
        self._train = setup.examples["train"]
        self._updater = updater
        self._step = step
        self._seed = setup.task.recipe.seed
        self._batching = setup.epochs.batching
        self._durations = batched_seconds(setup.task, self._train.features)
        # No value gives a batch of less than the longest utterance.
        self._least = float(self._durations.max()) / min(self._batching.speeds)

    def search_accelerator(self) -> LargestBatch:
        """Double or halve the recipe's value until the outcome changes, and then bisect."""
        seconds = self._batching.batch_seconds
        most = min(_MOST_GROWTH * seconds, len(self._durations) * self._least)
        fitting = 0.0
        failing = math.inf
        with self._updater.reserving_state():
            while True:
                if self._fits(seconds):
                    fitting = seconds
                else:
                    failing = seconds
                if fitting >= most:
                    return LargestBatch(fitting, Basis.AT_LEAST)
                seconds = _next_to_try(fitting, failing)
                is_settled = failing <= _CLOSE_ENOUGH * fitting or not fitting < seconds < failing
                if is_settled:
                    return LargestBatch(fitting, Basis.TRIED)

    def estimate_for_cpu(self, later_bytes: int) -> LargestBatch:
        """Extrapolate from growing batches, up to the recipe's. Only what should fit is tried.

        The system would end a process that took too much, or another one.

        Args:
            later_bytes: What the run will hold beside its weights, gradients and batches.
        """
        wanted = self._batching.batch_seconds
        seconds = min(self._least, wanted)
        with self._updater.reserving_state():  # Of this, only the gradients become resident.
            before = device.current().allocated_memory()
            room = _USABLE_ON_CPU * (memory_for_this_rank() - before - later_bytes)
            if room <= 0:
                return LargestBatch(0, Basis.ESTIMATED)
            while True:
                self._fits(seconds)
                growth = max(1, peak_resident() - before)
                largest = self.most_audio(seconds) * room / growth
                following = min(_GROWTH_ON_CPU * seconds, largest, wanted)
                if seconds == wanted or following < min(_CLOSE_ENOUGH * seconds, wanted):
                    return LargestBatch(_rounded_down(largest), Basis.ESTIMATED)
                seconds = following

    def most_audio(self, seconds: float) -> float:
        """The audio in the fullest batch. A small training set may not fill `seconds`."""
        return max(map(self._train.seconds, self._epochs(seconds).plan.most_demanding()))

    def _fits(self, seconds: float) -> bool:
        batches = StepLoader(self._epochs(seconds), self._train, 0, 1).most_demanding()
        return all(self._updater.fits(batch, self._step) for batch in batches)

    def _epochs(self, seconds: float) -> Epochs:
        batching = dataclasses.replace(self._batching, batch_seconds=seconds)
        mixture = self._train.features.mixture
        sources = mixture.sources if mixture else ()
        return Epochs(self._durations, self._seed, batching, sources=sources)


def _next_to_try(fitting: float, failing: float) -> float:
    if failing == math.inf:
        return _rounded_down(2 * fitting)
    return _rounded_down((fitting + failing) / 2)


def _rounded_down(seconds: float) -> float:
    """To two significant digits, and to whole tenths."""
    unit = 10.0 ** math.floor(math.log10(max(seconds, 1)) - 1)
    return round(math.floor(round(seconds / unit, 6)) * unit, 1)
