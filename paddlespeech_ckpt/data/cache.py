"""Arrays computed once for each utterance, in parallel, and memory-mapped from then on.

A cache folder belongs to one function with one set of settings. It holds shards that never change
once they have their name, so runs can share it, and a kill costs only the unfinished shard.
"""

import math
import multiprocessing
import os
import signal
import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from pathlib import Path

import filelock
import numpy as np
import xxhash
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ..errors import RunError
from ..files import PARTIAL, replacing
from ..terminal import progress
from .utterance import Utterance

_VERSION = 1  # raise it when a cached function changes its results
_SHARD_SIZE = 256
_WORTH_A_POOL = 1000  # seconds of audio; less is done sooner than processes start

Compute = Callable[[Utterance], np.ndarray]  # picklable, with its settings in its repr


def key_of(*parts: object) -> int:
    return xxhash.xxh3_64_intdigest(repr(parts).encode())


class CachedArrays:
    """`arrays[n]` is `compute(utterances[n])`, a matrix. `keys` identify each one's input."""

    def __init__(
        self,
        root: Path,
        compute: Compute,
        utterances: Sequence[Utterance],
        keys: Sequence[int],
        workers: int,
        description: str,
    ) -> None:
        self._folder = root / "arrays" / f"{key_of(_VERSION, compute):016x}"
        self._keys = np.array(keys, np.uint64)
        if not self._look_up().size:
            return
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with filelock.FileLock(self._folder / ".lock"):
                missing = self._look_up()  # another run may have filled them meanwhile
                for leftover in (*self._folder.glob(f"{PARTIAL}*"), *self._damaged):
                    leftover.unlink(missing_ok=True)
                jobs = [(utterances[n], keys[n]) for n in missing]
                _fill(self._folder, compute, jobs, workers, description)
        except OSError as error:
            raise RunError(
                f"cannot fill the cache in {root}: {error.strerror or error}. Free some space, or "
                "point data.cache at another folder."
            ) from error
        self._look_up()

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, number: int) -> np.ndarray:
        shard, start, end = self._places[number].tolist()
        # Mapped for this one read, so that resident memory does not grow with the corpus.
        with safe_open(self._shards[shard], "numpy") as file:
            return file.get_slice("rows")[start:end]

    def first_rows(self) -> np.ndarray:
        """Every matrix's first row. Reads whole shards, so it suits tiny matrices."""
        rows = []
        for path in self._shards:
            with safe_open(path, "numpy") as file:
                rows.append(file.get_tensor("rows"))
        offsets = np.cumsum([0, *map(len, rows)])
        return np.concatenate(rows)[offsets[self._places[:, 0]] + self._places[:, 1]]

    def _look_up(self) -> np.ndarray:
        """Find each key's shard and rows, and return the numbers of those that are not there."""
        self._shards: list[Path] = []
        self._damaged: list[Path] = []
        keys, places = [np.zeros(1, np.uint64)], [np.full((1, 3), -1)]
        for path in sorted(self._folder.glob("[!.]*.safetensors")):
            try:
                with safe_open(path, "numpy") as file:
                    shard_keys, edges = file.get_tensor("keys"), file.get_tensor("edges")
            except (SafetensorError, OSError):
                self._damaged.append(path)
                continue
            number = np.full(len(shard_keys), len(self._shards))
            self._shards.append(path)
            keys.append(shard_keys)
            places.append(np.stack([number, edges[:-1], edges[1:]], axis=1))
        known, first = np.unique(np.concatenate(keys), return_index=True)
        at = np.searchsorted(known, self._keys).clip(max=len(known) - 1)
        self._places = np.concatenate(places)[first[at]]
        return np.flatnonzero(known[at] != self._keys)


Job = tuple[Utterance, int]


def _fill(folder: Path, compute: Compute, jobs: list[Job], workers: int, description: str) -> None:
    if not jobs:
        return
    size = min(_SHARD_SIZE, math.ceil(len(jobs) / workers / 4))
    shards = [jobs[start : start + size] for start in range(0, len(jobs), size)]
    # A duration is not known yet when the audio is first checked.
    if workers > 1 and sum(utterance.duration or 1 for utterance, _ in jobs) >= _WORTH_A_POOL:
        done = _in_processes(folder, compute, shards, workers)
    else:
        done = (_write_shard(folder, compute, shard) for shard in shards)
    with progress(f"{description} ({len(jobs):,} utterances)", len(jobs)) as advance:
        for count in done:
            advance(count)


def _in_processes(
    folder: Path, compute: Compute, shards: list[list[Job]], workers: int
) -> Iterator[int]:
    # Spawned, since a fork would inherit Paddle's threads and the run's lock.
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(workers, context, _follow_parent) as pool:
        running: deque[Future[int]] = deque()
        for shard in shards:
            running.append(pool.submit(_write_shard, folder, compute, shard))
            if len(running) > 2 * workers:  # a short queue lets an interrupted run exit soon
                yield running.popleft().result()
        yield from (future.result() for future in running)


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end with it even if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


def _write_shard(folder: Path, compute: Compute, jobs: list[Job]) -> int:
    matrices = [compute(utterance) for utterance, _ in jobs]
    tensors = {
        "keys": np.array([key for _, key in jobs], np.uint64),
        "edges": np.cumsum([0, *map(len, matrices)]),
        "rows": np.ascontiguousarray(np.concatenate(matrices)),
    }
    with replacing(folder / f"{uuid.uuid4().hex}.safetensors") as file:
        file.write(save(tensors))
    return len(jobs)
