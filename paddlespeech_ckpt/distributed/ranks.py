"""Collective operations between the ranks. With one rank, they exchange nothing.

Decisions and state travel through a gloo group in host memory, so they never make a device wait.
Every rank has to make the same calls in the same order.
"""

import functools
import pickle
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar

import numpy as np
import paddle.distributed as dist

from ..devices import host_memory
from ..devices.device import host_tensor
from ..devices.spans import span
from ..errors import DoesNotFit, InputError, OtherRankError, ReadError, RunError
from ..process.environment import rank, world_size
from ..user_code import with_user_line
from .heartbeat import Heartbeat
from .network import choose_gloo_interface
from .peers import Peers

T = TypeVar("T")
P = ParamSpec("P")

_CHUNK_BYTES = 1 << 26
_ON_ALL_RANKS = "is_on_all_ranks"  # an attribute of an error

_peers: Peers | None = None  # set by the first collective


@dataclass(frozen=True)
class _KeepAliveBlock:
    heartbeat: Heartbeat | None  # None on a single rank
    until_first_collective: bool


class _ThreadState(threading.local):
    block: _KeepAliveBlock | None = None


_this_thread = _ThreadState()


class CollectiveInKeepAliveError(RuntimeError):
    """A programming error: a collective was called inside `keep_alive`."""


class _InputErrorOnOtherRank(InputError, OtherRankError):
    pass


class _RunErrorOnOtherRank(RunError, OtherRankError):
    pass


class _ReadErrorOnOtherRank(ReadError, OtherRankError):
    pass


class _DoesNotFitOnOtherRank(DoesNotFit, OtherRankError):
    pass


def _as_passed_on(failure: Exception) -> type[Exception]:
    """The class that the other ranks raise, so that all of them end with the same exit code."""
    if isinstance(failure, ReadError):
        return _ReadErrorOnOtherRank
    if isinstance(failure, DoesNotFit):
        return _DoesNotFitOnOtherRank
    return _InputErrorOnOtherRank if isinstance(failure, InputError) else _RunErrorOnOtherRank


def rank_zero_only(function: Callable[P, T]) -> Callable[P, T | None]:
    """Make a function do nothing, and return None, on every rank but the first."""

    @functools.wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T | None:
        return function(*args, **kwargs) if rank() == 0 else None

    return guarded


@functools.cache
def host_group() -> Any:
    """The gloo group for data in host memory, or None if the default group is gloo already."""
    choose_gloo_interface()
    if not dist.is_initialized():
        dist.init_parallel_env()
    # A second gloo group would read the first one's addresses from the store, and fail at random.
    return None if dist.get_backend().lower() == "gloo" else dist.new_group(backend="gloo")


@contextmanager
def naming_lost_peers() -> Iterator[None]:
    """If Paddle fails in the block and another rank is dead, raise `PeerLost` instead."""
    try:
        yield
    except (RuntimeError, OSError) as error:
        # Paddle raises exactly these types: the first for gloo, the second for a device.
        may_come_from_paddle = type(error) in (RuntimeError, OSError) and not getattr(
            error, "errno", 0
        )
        if may_come_from_paddle and _peers and (loss := _peers.find_loss()):
            raise loss from error
        raise


@contextmanager
def collective() -> Iterator[None]:
    """Wraps each of Paddle's collectives. Before the first, the ranks exchange their addresses."""
    global _peers
    if _peers is None:
        _peers = Peers()
        _peers.others = [peer for peer in gather(_peers.own) if peer.rank != rank()]
    if _peers.loss:  # Another attempt could only wait for gloo's time-out.
        raise _peers.loss
    try:
        with naming_lost_peers(), span("ranks", is_traced=False):
            yield
    except RunError:
        raise
    except RuntimeError as error:
        raise _RunErrorOnOtherRank(
            f"rank {rank()} could not exchange data with the other ranks, although none is known "
            "to have ended. Check their logs and the network. The same command resumes the run. "
            f"Paddle says: {' '.join(str(error).split())}"
        ) from error


def sum_in_place(tensor: Any) -> None:
    """Replace `tensor`, on the training device, by its sum over the ranks."""
    _before_collective()
    if world_size() > 1:
        with collective():
            dist.all_reduce(tensor)


def highest(values: Sequence[float]) -> list[float]:
    """Each value's maximum over the ranks."""
    _before_collective()
    if world_size() == 1:
        return list(values)
    tensor = host_tensor(np.array(values, np.float64))
    with collective():
        dist.all_reduce(tensor, dist.ReduceOp.MAX, host_group())
    return tensor.numpy().tolist()


def anywhere(flag: bool) -> bool:
    """Whether `flag` is true on any rank."""
    return bool(highest([flag])[0])


def as_on_rank_zero(flag: bool) -> bool:
    """Rank zero's value of `flag`, on every rank."""
    return anywhere(flag and rank() == 0)


def barrier() -> None:
    """Return when every rank has called this."""
    anywhere(False)


def gather(value: T) -> list[T]:
    """Every rank's value, on every rank."""
    _before_collective()
    if world_size() == 1:
        return [value]
    data = pickle.dumps(value)
    padded = data.ljust(int(highest([len(data)])[0]), b"\0")
    # Given no tensors to fill, Paddle 2.6 would make them on the GPU.
    parts = [host_tensor(np.empty(len(padded), np.uint8)) for _ in range(world_size())]
    with collective():
        dist.all_gather(parts, host_tensor(np.frombuffer(padded, np.uint8)), host_group())
    return [pickle.loads(part.numpy().tobytes()) for part in parts]


def broadcast(value: T) -> T:
    """Rank zero's value, on every rank. Large arrays in it travel in pieces."""
    _before_collective()
    if world_size() == 1:
        return value
    buffers: list[pickle.PickleBuffer] = []
    head = pickle.dumps(value if rank() == 0 else None, 5, buffer_callback=buffers.append)
    views = [memoryview(head), *(buffer.raw() for buffer in buffers)]
    parts = [np.frombuffer(view, np.uint8) for view in views]
    sizes = gather([len(part) for part in parts])[0]
    if rank() != 0:
        parts = [np.empty(size, np.uint8) for size in sizes]
    for part in parts:
        fill_from_rank_zero(part)
    return value if rank() == 0 else pickle.loads(parts[0].data, buffers=parts[1:])


def fill_from_rank_zero(array: np.ndarray) -> None:
    """Overwrite a contiguous array with rank zero's, which has the same shape and type."""
    _before_collective()
    data = array.reshape(-1).view(np.uint8)
    for start in range(0, len(data), _CHUNK_BYTES):
        piece = host_memory.as_tensor(data[start : start + _CHUNK_BYTES])
        with collective():
            dist.broadcast(piece, 0, host_group())


@contextmanager
def keep_alive(until_first_collective: bool = False) -> Iterator[None]:
    """A block in which one rank may take much longer than the rest. All ranks leave it together.

    A gloo collective fails after 30 seconds, and Paddle offers no way to change that. So a thread
    of each busy rank sends heartbeats. Another collective would be mixed up with those, and
    therefore raises a `CollectiveInKeepAliveError`, also in a run on one rank.

    Args:
        until_first_collective: let a collective end the heartbeats early instead of raising. This
            is right only if every rank makes the same calls in the block.
    """
    _before_collective()
    heartbeat = Heartbeat(anywhere) if world_size() > 1 else None
    _this_thread.block = _KeepAliveBlock(heartbeat, until_first_collective)
    try:
        yield
    except BaseException:
        _this_thread.block = None
        if heartbeat:
            heartbeat.stop()
        raise
    _leave_keep_alive()


def _leave_keep_alive() -> None:
    block = _this_thread.block
    _this_thread.block = None
    if block and block.heartbeat:
        block.heartbeat.finish()


def _before_collective() -> None:
    """Enforce the rule of `keep_alive`."""
    if _this_thread.block and not _this_thread.block.until_first_collective:
        raise CollectiveInKeepAliveError(
            "the ranks cannot exchange data inside ranks.keep_alive(), ranks.each() or "
            "ranks.from_rank_zero(), or in an extension that only some ranks have. Move the call "
            "out of that block."
        )
    _leave_keep_alive()


def each(work: Callable[[], T]) -> T:
    """Run slow work on every rank, and wait for all. If it fails on one rank, all ranks raise."""
    failure = None
    with keep_alive():
        try:
            result = work()
        except Exception as raised:
            failure = raised
    description = None
    if failure:
        description = (_as_passed_on(failure), with_user_line(str(failure), failure))
    failures = gather(description)
    for number, other in enumerate(failures):
        if other:
            kind, message = other
            error = failure or kind(f"on rank {number}: {message}")
            vars(error)[_ON_ALL_RANKS] = True
            raise error
    return result


def is_on_all_ranks(error: BaseException) -> bool:
    """Whether every rank has raised at the same place, so that they can still work together."""
    return _ON_ALL_RANKS in vars(error)


def from_rank_zero(work: Callable[[], T]) -> T:
    """Do slow work on rank zero alone, and give every rank its result or its failure."""
    return broadcast(each(rank_zero_only(work)))  # type: ignore[return-value]
