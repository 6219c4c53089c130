"""Gives each rank its share of a step's batches, which a thread loads ahead of time."""

import queue
import threading
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, TypeVar

from .batch import Batch
from .epochs import Epochs
from .examples import BatchingPeriod, Examples
from .plan import PlannedStep

T = TypeVar("T")

_PREFETCHED = 2


@dataclass(frozen=True)
class Microbatch:
    index: int  # within its step, over all ranks
    share: float  # of the step's utterances
    batch: Batch


@dataclass(frozen=True)
class Step:
    microbatches: list[Microbatch]  # Only those of this rank. The list may be empty.
    utterances: int  # over all ranks, as planned
    seconds: float  # of audio, without padding, over all ranks
    skipped: Sequence[str] = ()  # by this rank
    planned: Sequence[Any] = ()  # the rows of each microbatch, over all ranks

    def __len__(self) -> int:
        return self.utterances


@dataclass
class StepLoader:
    """`epochs` says which utterances each step trains on, and `examples` makes batches of them."""

    epochs: Epochs
    examples: Examples
    rank: int
    world_size: int

    def __len__(self) -> int:
        return self.epochs.steps_per_epoch

    def epochs_after(self, completed: int) -> int:
        """Return the number of complete epochs after `completed` steps."""
        return self.epochs.locate(completed)[0]

    def steps(self, completed: int) -> Generator[Step, None, None]:
        """Yield all steps after the first `completed`."""
        return prefetch(self._load_steps(completed))

    def most_demanding(self) -> Iterator[Batch]:
        """Load the batches that need the most memory."""
        for rows in self.epochs.plan.most_demanding():
            if batch := self.examples.training_batch(rows, epoch=0):
                yield batch

    def _load_steps(self, completed: int) -> Iterator[Step]:
        """The plan is gone through twice: by the reader, which is ahead, and to form the steps."""
        wanted = (
            BatchingPeriod(epoch, [step[index] for step in steps for index in self._own(step)])
            for epoch, steps in self.epochs.periods(completed)
        )
        planned = (step for _, steps in self.epochs.periods(completed) for step in steps)
        with closing(self.examples.training_batches(wanted)) as loaded:
            for step in planned:
                utterances = sum(map(len, step))
                microbatches = []
                all_skipped: list[str] = []
                for index in self._own(step):
                    batch, skipped = next(loaded)
                    all_skipped += skipped
                    # The other utterances keep their weight, so no other rank needs to know.
                    if kept := len(step[index]) - len(skipped):
                        microbatches.append(Microbatch(index, kept / utterances, batch))
                seconds = sum(map(self.examples.seconds, step))
                yield Step(microbatches, utterances, seconds, all_skipped, step)

    def _own(self, step: PlannedStep) -> list[int]:
        """The indices of this rank's batches. A rank beyond `microbatches` never has one."""
        lanes = self.epochs.batching.microbatches
        return [n for n in range(len(step)) if n % lanes % self.world_size == self.rank]


def prefetch(items: Iterable[T], poll_seconds: float | None = None) -> Generator[T, None, None]:
    """Yield `items`, computing a few of them ahead on a thread.

    An error in the thread is raised when the consumer reaches the item that caused it. With
    `poll_seconds`, None is yielded after each wait of that length.
    """
    ready: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
    free_slots = threading.Semaphore(_PREFETCHED)
    closed = threading.Event()

    def produce() -> None:
        try:
            for item in items:
                ready.put(("item", item))
                free_slots.acquire()
                if closed.is_set():
                    break
            ready.put(("end", None))
        except BaseException as error:
            ready.put(("error", error))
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
            raise message[1]
    finally:
        closed.set()
        free_slots.release()
        thread.join(timeout=5)  # native code must not be running when the interpreter exits
