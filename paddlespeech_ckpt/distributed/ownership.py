"""Which rank updates a parameter of a sharded run, and holds the state that belongs to it.

Every rank has every tensor of that state, under the same name and with the same shape. But only
its holder's tensor has memory. So all ranks walk through a checkpoint in the same way.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import paddle
import paddle.distributed as dist

from ..devices import device
from ..devices.weights import assign, assign_all
from ..fault_points import Point, reach
from ..process.environment import rank
from . import ranks


def owner_of(parameter: paddle.Tensor) -> int | None:
    """The rank that updates a parameter. None if every rank does."""
    return getattr(parameter, "updated_by", None)


def is_updated_here(parameter: paddle.Tensor) -> bool:
    owner = owner_of(parameter)
    return owner is None or owner == rank()


def set_owner(parameter: paddle.Tensor, owner: int) -> None:
    parameter.updated_by = owner


def holder_of(state: object) -> int | None:
    """The rank on which a tensor of state has memory. None if it has on every rank."""
    return getattr(state, "held_by", None)


def is_held_here(state: object) -> bool:
    return holder_of(state) in (None, rank())


def leave_to_owner(state: paddle.Tensor, parameter: paddle.Tensor) -> None:
    """Free a tensor that belongs to `parameter` on all ranks but the parameter's owner."""
    if owner_of(parameter) is not None:
        state.held_by = owner_of(parameter)
    if not is_held_here(state):
        state._clear_data()


def restore(pairs: Sequence[tuple[paddle.Tensor, Any]]) -> None:
    """Assign stored values to tensors of state. All ranks call this, with the same order."""
    if all(holder_of(state) is None for state, _ in pairs):
        assign_all(pairs)
        return
    for state, value in pairs:
        fetched = np.asarray(value)  # from rank zero, so every rank has to take part
        if is_held_here(state):
            assign(state, fetched)


@paddle.no_grad()
def send_from_owners(parameters: Iterable[paddle.Tensor]) -> None:
    """Give every rank the owners' values. All ranks call this."""
    for parameter in parameters:
        if owner_of(parameter) is not None:
            with ranks.collective():
                dist.broadcast(parameter, owner_of(parameter))


class GatheredShards:
    """Rank zero's copies, in host memory, of the state that other ranks hold."""

    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}  # by path. The other ranks have none.

    def gather(self, state: Mapping[str, Any]) -> None:
        """Bring them up to date, one tensor at a time. All ranks call this."""
        for path in sorted(path for path in state if holder_of(state[path]) not in (None, 0)):
            reach(Point.GATHER_SHARD)
            received = _from_holder(state[path])
            if rank() == 0:
                self.arrays[path] = received.numpy()


def _from_holder(state: paddle.Tensor) -> paddle.Tensor:
    if not is_held_here(state):
        sent = paddle.empty(state.shape, state.dtype)
    elif state.place.is_cpu_place():  # as Adam's counts of steps are
        sent = device.upload(state.numpy())
    else:
        sent = state
    with ranks.collective():
        dist.broadcast(sent, holder_of(state))
    return sent
