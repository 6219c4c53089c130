"""Computes what the cache lacks, in worker processes when there is enough to do."""

import functools
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...terminal import progress
from ..utterance import Utterance
from ..workers import in_processes
from .file_format import write_shard

_SHARD_SIZE = 256
# With fewer seconds of audio, starting worker processes costs more time than it saves.
_WORTH_A_POOL = 1000


@dataclass(frozen=True)
class Provisional:
    """A result that this process uses but never stores, because another attempt may differ."""

    matrix: np.ndarray


Compute = Callable[[Utterance], np.ndarray | Provisional]  # picklable; its repr has its settings
Job = tuple[Utterance, int]  # an utterance and its key
Unstored = dict[int, np.ndarray]  # provisional results by key


def pool_size(workers: int, seconds: float) -> int:
    """How many of `workers` processes to start for so many `seconds` of audio. 0 means none."""
    return workers if workers > 1 and seconds >= _WORTH_A_POOL else 0


def fill(
    folder: Path, compute: Compute, jobs: list[Job], workers: int, description: str
) -> Unstored:
    """Compute `jobs` into new shards in `folder`. Returns the provisional results."""
    if not jobs:
        return {}
    size = min(_SHARD_SIZE, math.ceil(len(jobs) / workers / 4))
    shards = [jobs[start : start + size] for start in range(0, len(jobs), size)]
    # A duration is not known yet when the audio is first checked.
    seconds = sum(utterance.duration or 1 for utterance, _ in jobs)
    results = in_processes(
        functools.partial(_fill_shard, folder, compute), shards, pool_size(workers, seconds)
    )
    unstored: Unstored = {}
    with progress(f"{description} ({len(jobs):,} utterances)", len(jobs)) as advance:
        for provisional, shard in zip(results, shards, strict=True):
            unstored |= provisional
            advance(len(shard))
    return unstored


def _fill_shard(folder: Path, compute: Compute, jobs: list[Job]) -> Unstored:
    matrices = []
    unstored = {}
    for utterance, key in jobs:
        result = compute(utterance)
        if isinstance(result, Provisional):
            unstored[key] = result.matrix
        else:
            matrices.append((key, result))
    if matrices:
        # If someone deletes the cache at this moment, the matrices are computed when they are read.
        with suppress(FileNotFoundError):
            write_shard(folder, matrices)
    return unstored
