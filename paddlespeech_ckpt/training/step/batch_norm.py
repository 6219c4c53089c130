"""BatchNorm's running statistics, which change in the forward pass and not in the optimizer."""

from collections.abc import Collection, Iterable

import paddle

from ...distributed import ranks


def batch_norms(models: Iterable[paddle.nn.Layer]) -> list[paddle.nn.Layer]:
    layers = (layer for model in models for layer in model.sublayers(include_self=True))
    return [layer for layer in layers if hasattr(layer, "_variance")]


def freeze_statistics(model: paddle.nn.Layer, frozen_names: Collection[str]) -> None:
    """Make each frozen BatchNorm use its stored statistics in training too, and keep them."""
    for layer in batch_norms([model]):
        if all(parameter.name in frozen_names for parameter in layer.parameters()):
            layer._use_global_stats = True


class RunningStatistics:
    """Lets a step's microbatches update the statistics in a way that does not depend on the ranks.

    Each microbatch starts from the statistics of the step before. The new statistics are the mean
    of the results, weighted by the microbatches' shares.
    """

    def __init__(self, models: Iterable[paddle.nn.Layer]) -> None:
        learning = [
            norm for norm in batch_norms(models) if not getattr(norm, "_use_global_stats", False)
        ]
        self._tensors = [tensor for norm in learning for tensor in (norm._mean, norm._variance)]
        self._before = self._total = paddle.zeros([0])

    @property
    def has_any(self) -> bool:
        return bool(self._tensors)

    def begin_step(self) -> None:
        if self._tensors:
            self._before = self._read()
            self._total = paddle.zeros_like(self._before)

    def end_microbatch(self, share: float) -> None:
        """Count the microbatch that has just run, and undo its change."""
        if self._tensors:
            self._total += share * self._read()
            self._write(self._before)

    def apply(self) -> None:
        """Store the step's new statistics. All ranks call this, unless the step is skipped."""
        if self._tensors:
            ranks.sum_in_place(self._total)
            self._write(self._total)

    def _read(self) -> paddle.Tensor:
        return paddle.concat([tensor.detach() for tensor in self._tensors])

    def _write(self, values: paddle.Tensor) -> None:
        parts = paddle.split(values, [tensor.shape[0] for tensor in self._tensors])
        with paddle.no_grad():
            for tensor, part in zip(self._tensors, parts, strict=True):
                paddle.assign(part, tensor)
