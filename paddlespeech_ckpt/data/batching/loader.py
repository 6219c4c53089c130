"""Distributes each step's batches over the ranks and prefetches them on a thread."""

import queue
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
import six

from .epochs import Epochs
from .plan import PlannedStep

T = TypeVar("T")

Stretch = tuple[int, list[np.ndarray]]  # an epoch, and batches of it that are read together


class Loaded(NamedTuple):
    batch: dict[str, Any]  # empty if all of its utterances were skipped
    skipped: Sequence[str] = ()  # each names an utterance, and says why


@dataclass(frozen=True)
class Microbatch:
    index: int  # within its step, over all ranks
    share: float  # of the step's utterances
    batch: dict[str, Any]


@dataclass(frozen=True)
class Step:
    microbatches: list[Microbatch]  # Only those of this rank. The list may be empty.
    utterances: int  # over all ranks, as planned
    seconds: float  # of audio, without padding, over all ranks
    skipped: Sequence[str] = ()  # by this rank

    def __len__(self) -> int:
        return self.utterances


@dataclass
class StepLoader:
    """Loads this rank's share of each step's batches."""

    epochs: Epochs
    load: Callable[[np.ndarray, int], dict[str, Any]]  # (rows, epoch) -> batch
    seconds: Callable[[np.ndarray], float]
    rank: int
    world_size: int
    # Does the work of `load` for all batches to come, so that it can work on several at once.
    load_ahead: Callable[[Iterable[Stretch]], Generator[Loaded, None, None]] | None = None
    # If set, `steps` yields None whenever it has waited for so many seconds.
    poll_seconds: float | None = None

    def __len__(self) -> int:
        return self.epochs.steps_per_epoch

    def epochs_after(self, completed: int) -> int:
        """Return the number of complete epochs after `completed` steps."""
        return self.epochs.locate(completed)[0]

    def step(self, completed: int) -> Step:
        """Load the next step after `completed` steps, without loading any other."""
        epoch, batches = self.epochs.next_step(completed)
        (step,) = self._load_steps(lambda: [(epoch, [batches])])
        return step

    def steps(self, completed: int) -> Generator[Step, None, None]:
        steps = self._load_steps(lambda: self.epochs.stretches(completed))
        return prefetch(steps, poll_seconds=self.poll_seconds)

    def most_demanding(self) -> Iterator[dict[str, Any]]:
        """Load the batches that need the most memory."""
        return filter(None, (self.load(rows, 0) for rows in self.epochs.plan.most_demanding()))

    def _load_steps(
        self, stretches: Callable[[], Iterable[tuple[int, list[PlannedStep]]]]
    ) -> Iterator[Step]:
        """The plan is gone through twice: by the reader, which is ahead, and to form the steps."""
        wanted = (
            (epoch, [step[index] for step in steps for index in self._own(step)])
            for epoch, steps in stretches()
        )
        with closing((self.load_ahead or self._load_one_by_one)(wanted)) as loaded:
            for step in (step for _, steps in stretches() for step in steps):
                utterances, own, all_skipped = sum(map(len, step)), [], list[str]()
                for index in self._own(step):
                    batch, skipped = next(loaded)
                    all_skipped += skipped
                    # The other utterances keep their weight, so no other rank needs to know.
                    if kept := len(step[index]) - len(skipped):
                        own.append(Microbatch(index, kept / utterances, batch))
                yield Step(own, utterances, sum(map(self.seconds, step)), all_skipped)

    def _own(self, step: PlannedStep) -> list[int]:
        """The indices of this rank's batches. A rank beyond `microbatches` never has one."""
        lanes = self.epochs.batching.microbatches
        return [n for n in range(len(step)) if n % lanes % self.world_size == self.rank]

    def _load_one_by_one(self, stretches: Iterable[Stretch]) -> Generator[Loaded, None, None]:
        return (Loaded(self.load(rows, epoch)) for epoch, batches in stretches for rows in batches)


def prefetch(
    items: Iterable[T], depth: int = 2, poll_seconds: float | None = None
) -> Generator[T, None, None]:
    """Yield `items`, computing up to `depth` of them ahead on a thread.

    An error in the thread is raised when the consumer reaches the item that caused it. With
    `poll_seconds`, None is yielded after each wait of that length.
    """
    ready: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
    free_slots, closed = threading.Semaphore(depth), threading.Event()

    def produce() -> None:
        try:
            for item in items:
                ready.put(("item", item))
                free_slots.acquire()
                if closed.is_set():
                    break
            ready.put(("end", None))
        except BaseException:
            ready.put(("error", sys.exc_info()))
        finally:
            if isinstance(items, Generator):
                items.close()  # which ends its worker processes

    def receive() -> tuple[str, Any]:
        try:
            message = ready.get(timeout=poll_seconds)
        except queue.Empty:
            return "item", None
        free_slots.release()
        return message

    thread = threading.Thread(target=produce, name="prefetch", daemon=True)
    thread.start()
    try:
        while (message := receive())[0] == "item":
            yield message[1]
        if message[0] == "error":
            six.reraise(*message[1])
    finally:
        closed.set()
        free_slots.release()
        thread.join(timeout=5)  # native code must not be running when the interpreter exits
