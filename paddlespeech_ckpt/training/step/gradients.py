"""A step's gradients: accumulated, summed over the ranks by Paddle, and clipped."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import paddle
from paddle import Tensor, nn
from paddle.distributed.fleet.utils.hybrid_parallel_util import fused_allreduce_gradients

from ...devices import device
from ...distributed import ranks
from ...process.environment import world_size
from .loss_scaler import LossScaler
from .totals import Totals


class _DependOnAll(paddle.autograd.PyLayer):
    """Passes a loss on, and adds nothing to any gradient. A backward pass now visits them all."""

    @staticmethod
    def forward(context: Any, loss: Tensor, *parameters: Tensor) -> Tensor:
        context.nothing = (None,) * len(parameters)
        context.has_graph = not loss.stop_gradient
        return loss.clone()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return gradient if context.has_graph else None, *context.nothing


class _Trained(nn.Layer):
    """What `DataParallel` wraps. It waits for every parameter, and a loss may leave some out."""

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        super().__init__()
        self.trained = nn.ParameterList(parameters)

    def forward(self, loss: Tensor) -> Tensor:
        return _DependOnAll.apply(loss, *self.trained)


class Gradients:
    """The gradients of some models. An unused parameter's is zero, on any number of ranks.

    Args:
        groups: each model's trained parameters.
        precision: as in `train.precision`. In fp16 an accelerator scales the losses.
        overlap: let accelerators sum during their last backward pass, through `DataParallel`.
            Otherwise Paddle's `fused_allreduce_gradients` sums after it.
    """

    def __init__(
        self, groups: Mapping[str, Sequence[Tensor]], precision: str, overlap: bool
    ) -> None:
        self._groups = groups
        is_accelerator = device.current().is_accelerator
        # Gloo, which CPUs use, blocks the backward pass, and aborts in it if a peer is lost.
        self._overlap = overlap and is_accelerator
        self._active: tuple[str, ...] = ()
        self._parallel: dict[tuple[str, ...], paddle.DataParallel] = {}  # by the active models
        self._is_summed = False
        is_scaled = precision == "fp16" and is_accelerator
        self.scaler = LossScaler(self._parameters_of(groups)) if is_scaled else None

    def begin_step(self, active: Collection[str]) -> None:
        """Set all gradients to zero. Only those of the models `active` will be summed."""
        self._clear()
        self._active = tuple(name for name in self._groups if name in active)
        self._is_summed = world_size() == 1 or not self._active
        if self._overlap and not self._is_summed and self._active not in self._parallel:
            with ranks.collective():
                trained = _Trained(self._parameters_of(self._active))
                self._parallel[self._active] = paddle.DataParallel(trained)

    def add(self, loss: Tensor, weight: float, is_last: bool) -> None:
        """Add the gradient of `weight * loss`. `is_last` says that this rank has no other loss."""
        # Paddle divides the sum by the number of ranks.
        weighted = loss.astype("float32") * (weight * world_size())
        if self.scaler:
            weighted = self.scaler.scaled(weighted)
        if is_last and self._overlap and not self._is_summed:
            weighted = self._summing(weighted)
        weighted.backward()

    def finish(self, losses: Sequence[Tensor]) -> Totals:
        """Sum the gradients and this rank's `losses` over the ranks, and read the results."""
        if not self._is_summed:
            with ranks.collective():
                self._sum_now()
        with paddle.no_grad():
            totals = paddle.stack(list(losses))
            ranks.sum_in_place(totals)
            if self.scaler:
                self.scaler.unscale()
            norms = [_norm(self._groups[name]) for name in self._active]
            numbers = paddle.concat([*norms, totals]).tolist()
        count = len(norms)
        return Totals(dict(zip(self._active, numbers[:count], strict=True)), numbers[count:])

    @paddle.no_grad()
    def clip(self, totals: Totals, limit: float) -> None:
        """Scale each model's gradient down to the norm `limit`.

        `ClipGradByGlobalNorm` does not tell the norm, which decides whether a step is skipped.
        `clip_grad_norm_` does, but a CPU gets it wrong for large tensors, as a test shows.
        """
        for name, norm in totals.norms.items():
            if norm > limit:
                for parameter in self._groups[name]:
                    parameter.grad.scale_(limit / norm)

    @paddle.no_grad()
    def _clear(self) -> None:
        for parameter in self._parameters_of(self._groups):
            if parameter.grad is None:
                parameter.grad = paddle.zeros_like(parameter)
            else:  # After `clear_gradient`, a sparse embedding's gradient would stay sparse.
                parameter.grad.zero_()

    def _sum_now(self) -> None:
        if self._overlap:  # This rank had no microbatch, so it joins with a loss of weight zero.
            self._summing(paddle.zeros([])).backward()
        else:
            fused_allreduce_gradients(self._parameters_of(self._active), None)

    def _summing(self, loss: Tensor) -> Tensor:
        """`loss`, whose backward pass now also sums all gradients over the ranks."""
        self._is_summed = True
        return self._parallel[self._active](loss)

    def _parameters_of(self, names: Collection[str]) -> list[Tensor]:
        return [parameter for name in names for parameter in self._groups[name]]


def _norm(parameters: Sequence[Tensor]) -> Tensor:
    """The norm of all of their gradients, as [1]."""
    squares = [parameter.grad.square().sum().astype("float32") for parameter in parameters]
    return paddle.stack(squares).sum().sqrt().reshape([1]) if squares else paddle.zeros([1])
