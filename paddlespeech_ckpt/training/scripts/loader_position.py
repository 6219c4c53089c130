"""Saves an updater's position in a user's loader, and restores it after a restart."""

import itertools
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, Protocol

import paddle

from ...devices import randomness
from ...errors import InputError
from ...terminal import log
from .. import stateful
from ..updater import UpdaterState
from .loader_workers import detach_process_group

_END = object()


class LoaderOwner(Protocol):
    """What is needed of the updater. Scripts replace these attributes, so they are never copied."""

    state: UpdaterState
    dataloader: Any
    train_iterator: Iterator[Any] | None

    @property
    def updates_per_epoch(self) -> int | None: ...

    def new_epoch(self) -> None: ...


def length_of(sized: Any) -> int | None:
    try:
        return len(sized)
    except (TypeError, ValueError, RuntimeError, NotImplementedError):  # loaders raise all four
        return None


class LoaderPosition:
    """Reads a loader's batches, and can go back to a saved position.

    A loader with `state_dict` restores itself. One with a length is read again up to that
    position. Any other loader starts from its beginning.
    """

    def __init__(self, updater: LoaderOwner) -> None:
        self._updater = updater
        self._count: int | None = None  # batches read in this pass; None before the first
        self._epoch = updater.state.epoch  # when this pass began
        self._generators: dict[str, Any] | None = None  # at the pass's start; they set its order
        self._read_ahead: list[Any] = []
        self._detached: Any = None  # the iterator whose workers have their own process groups

    def next_batch(self) -> Any:
        if self._count is None and self._updater.state.iteration:
            self.seek(None)
        batch = self._read_ahead.pop() if self._read_ahead else self._read()
        if batch is _END:
            if self._updater.state.epoch == self._epoch and self._is_end_of_unsized_loader():
                self._updater.state.epoch += 1
            self._begin_pass()
            batch = self._read()
            if batch is _END:
                raise InputError(
                    "the loader gives no batch. Check that it has data and can be iterated more "
                    "than once, which a generator cannot."
                )
        self._count = (self._count or 0) + 1
        return batch

    def has_ended(self) -> bool:
        """Whether a loader without a length has given its last batch. Reads one ahead to know."""
        if self._count is None or stateful.has_state(self._updater.dataloader):
            return False
        self._read_ahead = self._read_ahead or [self._read()]
        return self._read_ahead[0] is _END

    def set_epoch(self, epoch: int) -> None:
        loader = self._updater.dataloader
        for part in (loader, getattr(loader, "batch_sampler", None)):
            if set_epoch := getattr(part, "set_epoch", None):
                set_epoch(epoch)

    def tell(self) -> dict[str, Any] | None:
        if self._count is None:
            return None
        return {
            "count": self._count,
            "epoch": self._epoch,
            "generators": self._generators,
            "loader": stateful.state_of(self._updater.dataloader),
        }

    def seek(self, place: Mapping[str, Any] | None) -> bool:
        """Go to the position that `tell` returned or, given None, to that of the updater's step.

        Returns:
            Whether the loader now uses the global random number generators on a thread.
        """
        updater = self._updater
        loader = self._updater.dataloader
        length = updater.updates_per_epoch
        place = place or {"count": updater.state.iteration % (length or 1)}
        self._count = place["count"]
        self._read_ahead = []
        self._epoch = place.get("epoch", updater.state.epoch)
        self._generators = place.get("generators")
        if place.get("loader") is not None and stateful.has_state(loader):
            self.set_epoch(self._epoch)
            stateful.restore(loader, place["loader"])
            # At a pass's end the next one is begun, whether or not the loader has rewound itself.
            updater.train_iterator = None if self._count == length else iter(loader)
        elif not length:
            log.warning(
                "the loader has neither state_dict() nor a length, so it restarts from its "
                "beginning and this resume is not exact."
            )
            self._count = 0
            self._epoch = updater.state.epoch
        elif count := place["count"] % length:
            return self._replay(count)
        elif place["count"] == length or self._epoch:
            updater.train_iterator = None
        return False

    def _replay(self, count: int) -> bool:
        updater = self._updater
        uses_generators = _uses_generators_on_a_thread(updater.dataloader)
        if self._generators:
            randomness.restore(self._generators)
        # An iterator that the script made itself is the first pass's, shuffled as it was then.
        if self._generators or self._epoch or updater.train_iterator is None:
            updater.new_epoch()
        log.info("Reading %d batches again: the loader has no state_dict().", count)
        for _ in itertools.islice(updater.train_iterator or (), count):
            pass
        return uses_generators

    def _read(self) -> Any:
        iterator = self._updater.train_iterator
        if iterator is not self._detached:
            self._detached = iterator
            detach_process_group(iterator)
        return _END if iterator is None else next(iterator, _END)

    def _is_end_of_unsized_loader(self) -> bool:
        return bool(self._count) and not self._updater.updates_per_epoch

    def _begin_pass(self) -> None:
        self._count = 0
        self._epoch = self._updater.state.epoch
        self._generators = randomness.capture()
        self._updater.new_epoch()


def _uses_generators_on_a_thread(loader: Any) -> bool:
    """Whether a loader's prefetching thread takes numbers from Python's or NumPy's generator.

    The generators that were saved with a step are then ahead of that step. Reading the batches
    again leaves them in the right state, so they must not be restored afterwards.
    """
    if not isinstance(loader, paddle.io.DataLoader) or loader.num_workers:
        return False
    before = randomness.capture()
    with suppress(Exception):  # a collate function may need a whole batch
        sample = loader.dataset[0]
        if loader.collate_fn:
            loader.collate_fn([sample])
    after = randomness.capture()
    randomness.restore(before)
    return any(before[name] != after[name] for name in ("python", "numpy"))
