"""A step's gradients: accumulated, summed over the ranks by Paddle, clipped, and applied."""

import enum
import functools
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import paddle
from paddle import Tensor, nn
from paddle.distributed.fleet.utils.hybrid_parallel_util import fused_allreduce_gradients

from ...devices import device
from ...distributed import ownership, ranks
from ...process.environment import world_size
from .loss_scaler import LossScaler
from .totals import Totals


class Summing(enum.Enum):
    """When and where the ranks sum their gradients."""

    AFTERWARDS = enum.auto()  # after the last backward pass
    OVERLAPPED = enum.auto()  # during it. It must visit each parameter only once.
    SHARDED = enum.auto()  # on each parameter's owner, during every backward pass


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

    After an `add` that has run out of memory, `finish` still meets the other ranks.

    Args:
        groups: each model's trained parameters.
        optimizers: each model's optimizer.
        precision: as in `train.precision`. In fp16 an accelerator scales the losses.
        overlap: sum during the last backward pass, through `DataParallel`. Otherwise Paddle's
            `fused_allreduce_gradients` sums after it.
    """

    def __init__(
        self,
        groups: Mapping[str, Sequence[Tensor]],
        optimizers: Mapping[str, Any],
        precision: str,
        overlap: bool,
    ) -> None:
        self._groups = groups
        self._optimizers = optimizers
        self._overlap = overlap
        self._active: tuple[str, ...] = ()
        self._parallel: dict[tuple[str, ...], paddle.DataParallel] = {}  # by the active models
        self._has_begun_summing = False
        self._summed: set[str] = set()  # the names of those that `DataParallel` has taken
        is_scaled = precision == "fp16" and device.current().is_accelerator
        self.scaler = LossScaler(self._parameters_of(groups)) if is_scaled else None

    def own_bytes(self) -> int:
        """The size of the parameters that this rank updates."""
        return _bytes_of(filter(ownership.is_updated_here, self._parameters_of(self._groups)))

    def buffer_bytes(self) -> int:
        """The size of the buffers in which Paddle sums."""
        return self.own_bytes() if world_size() > 1 else 0

    def begin_step(self, active: Collection[str]) -> None:
        """Forget all gradients. Only those of the models `active` will be summed.

        With no model active, this is a trial, and no rank waits for another until `finish`.
        """
        self._active = tuple(name for name in self._groups if name in active)
        if world_size() == 1 and self._active:
            self._drop()
        else:  # A trial has to hold their memory, and a rank must always have something to sum.
            self._zero()
        self._has_begun_summing = False
        if self._overlap and self._active and self._active not in self._parallel:
            parameters = self._parameters_of(self._active)
            with ranks.collective():
                self._parallel[self._active] = paddle.DataParallel(_Trained(parameters))
            for parameter in parameters:
                note = functools.partial(self._summed.add, parameter.name)
                parameter._register_backward_hook(note)

    def add(self, loss: Tensor, weight: float, is_last: bool) -> None:
        """Add the gradient of `weight * loss`. `is_last` says that this rank has no other loss."""
        weighted = loss.astype("float32") * (weight * self._divisor())
        self._backward(self.scaler.scaled(weighted) if self.scaler else weighted, is_last)

    def finish(self, losses: Sequence[Tensor]) -> Totals:
        """Sum the gradients and this rank's `losses` over the ranks, and read the results."""
        with ranks.collective() if world_size() > 1 else nullcontext():
            self._sum()
        with paddle.no_grad():
            self._make_dense()
            totals = paddle.stack(list(losses))
            ranks.sum_in_place(totals)
            if self.scaler:
                self.scaler.unscale()
            numbers = paddle.concat([*map(self._norm, self._active), totals]).tolist()
        count = len(self._active)
        return Totals(dict(zip(self._active, numbers[:count], strict=True)), numbers[count:])

    @paddle.no_grad()
    def clip(self, totals: Totals, limit: float) -> None:
        """Scale each model's gradient down to the norm `limit`.

        `ClipGradByGlobalNorm` does not tell the norm, which decides whether a step is skipped.
        `clip_grad_norm_` does, but a CPU gets it wrong for large tensors, as a test shows.
        """
        for name, norm in totals.norms.items():
            if norm > limit:
                _divide_all(self._own_gradients(name), norm / limit)

    def apply(self, rate: float) -> None:
        """Let the optimizers of the active models step."""
        for name in self._active:
            self._optimizers[name].set_lr(rate)
            self._step(name)

    def _drop(self) -> None:
        """A backward pass then keeps each gradient as it comes, and need not add it to zeros."""
        for parameter in self._parameters_of(self._groups):
            parameter.clear_gradient(False)

    def _make_dense(self) -> None:
        """Give an ordinary gradient to what no backward pass has reached, or only a sparse one."""
        for parameter in filter(ownership.is_updated_here, self._parameters_of(self._active)):
            gradient = parameter.grad
            if gradient is None or gradient.is_selected_rows():
                # Assigning to `grad` copies into the old tensor, which a sparse one refuses.
                parameter._copy_gradient_from(dense_gradient(parameter))

    @paddle.no_grad()
    def _zero(self) -> None:
        for parameter in self._parameters_of(self._groups):
            if not ownership.is_updated_here(parameter):
                parameter.clear_gradient(False)
            elif parameter.grad is None:
                parameter.grad = paddle.zeros_like(parameter)
            else:  # After `clear_gradient`, a sparse embedding's gradient would stay sparse.
                parameter.grad.zero_()

    def _divisor(self) -> int:
        """What the sum over the ranks is divided by."""
        return world_size()

    def _backward(self, loss: Tensor, is_last: bool) -> None:
        if is_last and self._overlap and self._active:
            loss = self._summing(loss)
        loss.backward()

    def _sum(self) -> None:
        parameters = self._parameters_of(self._active)
        if world_size() == 1 or not parameters:
            return
        if not self._overlap:
            fused_allreduce_gradients(parameters, None)
        elif not self._has_begun_summing:  # This rank joins with a loss of weight zero.
            self._summing(paddle.zeros([])).backward()
        elif rest := [p for p in parameters if p.name not in self._summed]:  # It was cut short.
            _DependOnAll.apply(paddle.zeros([]), *rest).backward()

    def _summing(self, loss: Tensor) -> Tensor:
        """`loss`, whose backward pass now also sums all gradients over the ranks."""
        summing = self._parallel[self._active](loss)
        self._has_begun_summing = True
        self._summed.clear()
        return summing

    def _norm(self, name: str) -> Tensor:
        """The norm of a model's gradient, as [1]."""
        return self._sum_of_squares(name).sqrt().reshape([1])

    def _sum_of_squares(self, name: str) -> Tensor:
        squares = map(paddle._C_ops.squared_l2_norm, self._own_gradients(name))
        each = [s if s.dtype == paddle.float32 else s.astype("float32") for s in squares]
        return paddle.stack(each).sum() if each else paddle.zeros([])

    def _step(self, name: str) -> None:
        self._optimizers[name].step()

    def _own_gradients(self, name: str) -> list[Tensor]:
        return [p.grad for p in self._groups[name] if ownership.is_updated_here(p)]

    def _parameters_of(self, names: Collection[str]) -> list[Tensor]:
        return [parameter for name in names for parameter in self._groups[name]]


def dense_gradient(parameter: Tensor) -> Tensor:
    """A parameter's gradient as an ordinary tensor, even if it has none."""
    gradient = parameter.grad
    if gradient is None:
        return paddle.zeros_like(parameter)
    if gradient.is_selected_rows():  # of a sparse embedding
        rows = paddle.to_tensor(gradient.rows())
        return paddle.scatter_nd(
            rows.unsqueeze(1), gradient._get_tensor_from_selected_rows(), parameter.shape
        )
    return gradient


def _divide_all(tensors: Sequence[Tensor], divisor: float) -> None:
    """In place. An accelerator does it with one kernel: the one that undoes a loss's scaling."""
    if device.current().is_accelerator and all(t.dtype == paddle.float32 for t in tensors):
        if tensors:
            paddle._C_ops.check_finite_and_unscale_(tensors, paddle.full([1], divisor, "float32"))
        return
    for tensor in tensors:
        tensor.scale_(1 / divisor)


def _bytes_of(parameters: Iterable[Tensor]) -> int:
    return sum(math.prod(parameter.shape) * parameter.element_size() for parameter in parameters)
