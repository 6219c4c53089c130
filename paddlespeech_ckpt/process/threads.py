"""Spreads independent pieces of work over the cores of a CPU."""

import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

import paddle

from .environment import threads

Piece = TypeVar("Piece")
Result = TypeVar("Result")


def map_without_gradients(work: Callable[[Piece], Result], pieces: Sequence[Piece]) -> list[Result]:
    """`work(piece)` for each piece, in order. It must draw no random numbers.

    Paddle's CPU kernels share only their matrix products among the cores, and the rest runs on one.
    So where there are enough pieces, each core takes whole pieces, with single-threaded kernels.
    """

    def run(piece: Piece) -> Result:
        with paddle.no_grad():
            return work(piece)

    def run_on_one_core(piece: Piece) -> Result:
        paddle.base.core.set_num_threads(1)  # for this thread's OpenMP, and for all of MKL
        return run(piece)

    count = threads()
    if count == 1 or len(pieces) < count:
        return [run(piece) for piece in pieces]
    futures = [_pool(count, os.getpid()).submit(run_on_one_core, piece) for piece in pieces]
    try:
        return [future.result() for future in futures]
    finally:
        wait([future for future in futures if not future.cancel()])
        paddle.base.core.set_num_threads(count)


@functools.cache
def _pool(count: int, process: int) -> ThreadPoolExecutor:
    """A forked process gets a pool of its own, because it inherits no threads."""
    return ThreadPoolExecutor(count, "piece", paddle.set_device, ("cpu",))
