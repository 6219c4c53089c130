"""A step in which each parameter has one owner, which alone keeps its gradient and updates it.

Paddle's sharded optimizer chooses the owners, and sends the new weights to the other ranks.
Its `GroupShardedStage2` is not used. That sends gradients in the order in which each rank happens
to compute them, so it needs the same graph and the same number of passes on all ranks.
"""

import functools
import weakref
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import paddle
import paddle.distributed as dist
from paddle import Tensor
from paddle.distributed.sharding.group_sharded import GroupShardedOptimizerStage2

from ...devices import device
from ...distributed import ownership, ranks
from ..optimizers.state import create_slots, slot_identities
from .gradients import Gradients, Summing, dense_gradient


def gradients_for(
    groups: Mapping[str, Sequence[Tensor]],
    optimizers: Mapping[str, Any],
    precision: str,
    summing: Summing,
) -> Gradients:
    """The kind of `Gradients` that sums in that way."""
    if summing is Summing.SHARDED:
        return ShardedGradients(groups, optimizers, precision)
    return Gradients(groups, optimizers, precision, overlap=summing is Summing.OVERLAPPED)


class ShardedGradients(Gradients):
    """Gradients go to their owners during each backward pass, and are then freed.

    They go in rounds. A round sends every gradient once, from the last parameter to the first.
    Each backward pass is a round, and a rank that has no more passes joins the others' with zeros.
    """

    def __init__(
        self, groups: Mapping[str, Sequence[Tensor]], optimizers: Mapping[str, Any], precision: str
    ) -> None:
        super().__init__(groups, optimizers, precision, overlap=False)
        self._sharded = {
            name: _sharded_optimizer(group, optimizers[name])
            for name, group in groups.items()
            if group
        }
        self._unsent: deque[Tensor] = deque()  # the rest of the current round
        self._computed: set[str] = set()  # the names of the gradients that the pass has produced
        self._error_in_hook: Exception | None = None
        for parameter in self._parameters_of(groups):
            # Paddle holds a hook in C++, where it would keep this object and its state for ever.
            proxy = weakref.proxy(self)
            hook = functools.partial(ShardedGradients._on_computed, proxy, parameter.name)
            parameter._register_backward_hook(hook)

    def buffer_bytes(self) -> int:
        return 0

    def begin_step(self, active: Collection[str]) -> None:
        self._unsent.clear()
        self._error_in_hook = None
        super().begin_step(active)

    def _backward(self, loss: Tensor, is_last: bool) -> None:
        if self._active:
            ranks.sum_in_place(paddle.ones([]))  # tells those that wait in `_sum` of this round
        self._begin_round()
        loss.backward()
        if self._error_in_hook:
            error = self._error_in_hook
            self._error_in_hook = None
            raise error
        self._end_round()

    def _sum(self) -> None:
        self._end_round()  # which a lack of memory may have cut short
        while self._active and self._is_round_wanted():
            self._begin_round()
            self._end_round()

    def _is_round_wanted(self) -> bool:
        """A task may run several backward passes, so a gradient can come after it was sent."""
        parameters = self._parameters_of(self._active)
        has_more = any(p.grad is not None and not ownership.is_updated_here(p) for p in parameters)
        wishes = paddle.full([], float(has_more))
        ranks.sum_in_place(wishes)
        return bool(wishes)

    def _divisor(self) -> int:
        return 1

    def _sum_of_squares(self, name: str) -> Tensor:
        squares = super()._sum_of_squares(name)
        ranks.sum_in_place(squares)
        return squares

    def _begin_round(self) -> None:
        self._computed.clear()
        # A trial has no active model. It frees all gradients when a real step would.
        self._unsent.extend(reversed(self._parameters_of(self._active or self._groups)))

    def _end_round(self) -> None:
        while self._unsent:
            self._send_next()

    def _on_computed(self, name: str, *_: Any) -> None:
        self._computed.add(name)
        try:
            while self._unsent and self._unsent[0].name in self._computed:
                self._send_next()
        except Exception as error:  # Paddle would drop it.
            self._error_in_hook = self._error_in_hook or error

    @paddle.no_grad()
    def _send_next(self) -> None:
        parameter = self._unsent[0]
        if self._active:
            gradient = dense_gradient(parameter)
            with ranks.collective():
                dist.reduce(gradient, ownership.owner_of(parameter))
        if not ownership.is_updated_here(parameter):
            parameter.clear_gradient(False)
        self._unsent.popleft()

    def _step(self, name: str) -> None:
        if name not in self._sharded:
            return
        if not slot_identities(self._optimizers[name]):  # Paddle would create only this rank's.
            create_slots(self._optimizers[name], list(self._groups[name]))
        with ranks.collective():
            self._sharded[name].step()


def _sharded_optimizer(parameters: Sequence[Tensor], optimizer: Any) -> Any:
    """Give each parameter an owner. Those of an owner become views of one buffer."""
    sharded = GroupShardedOptimizerStage2(
        sorted(parameters, key=lambda parameter: -int(parameter.size)),  # for equal shares
        optimizer,
        dist.get_group(),
        device=device.current().kind,
        pretrain_sync_models=False,
    )
    for parameter in parameters:
        ownership.set_owner(parameter, sharded.param2rank[parameter.name])
    return sharded
