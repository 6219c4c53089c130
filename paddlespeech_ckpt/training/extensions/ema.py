"""An exponential moving average of the weights."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import paddle

from ...devices.weights import assign, assign_all, weights_of
from ...distributed import ownership, ranks
from ...errors import InputError, Stopped
from ..extension import PRIORITY_WRITER, Extension

if TYPE_CHECKING:
    from ..trainer import Trainer


class EMA(Extension):
    """After step t, `average += (1 - d) * (weights - average)`, with d = min(decay, (1+t)/(10+t)).

    The decay starts low, so that the random initial weights fade quickly even in a short run.
    """

    priority = PRIORITY_WRITER + 100  # ahead of validation
    may_be_slow = False
    name = "EMA"

    def __init__(self, decay: float = 0.999) -> None:
        if not 0 <= decay < 1:
            raise InputError(
                f"a moving average needs a decay of at least 0 and below 1, not {decay}."
            )
        self.decay = decay
        self._weights: dict[str, dict[str, paddle.Tensor]] = {}
        # (weight, average) by the weight's id, so that tied weights are averaged only once.
        self._averages: dict[int, tuple[paddle.Tensor, paddle.Tensor]] = {}

    def initialize(self, trainer: "Trainer") -> None:
        models = getattr(trainer.updater, "models", {})
        self._weights = {f"{name}_params": weights_of(model) for name, model in models.items()}
        self._averages = {
            id(tensor): (tensor, _first_average(tensor))
            for weights in self._weights.values()
            for tensor in weights.values()
            if not tensor.stop_gradient
        }

    def __call__(self, trainer: "Trainer") -> None:
        step = trainer.updater.state.iteration
        rate = paddle.full([], 1 - min(self.decay, (1 + step) / (10 + step)), "float32")
        with paddle.no_grad():
            for tensor, average in self._held_here():
                average.lerp_(tensor.astype("float32"), rate)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Let the models hold the averaged weights inside the block. All ranks enter it.

        Weights and averages change places, so this takes no memory.
        """
        held = self._held_here()
        # An average would come back rounded from a weight in half precision.
        exact = [(mean, mean.clone()) for tensor, mean in held if tensor.dtype != mean.dtype]
        weights = [tensor for tensor, _ in self._averages.values()]
        are_ranks_together = True
        _swap(held)
        try:
            ownership.send_from_owners(weights)
            yield
        except BaseException as error:
            are_ranks_together = isinstance(error, Stopped) or ranks.is_on_all_ranks(error)
            raise
        finally:
            _swap(held)
            assign_all(exact)
            if are_ranks_together:
                ownership.send_from_owners(weights)

    def _held_here(self) -> list[tuple[paddle.Tensor, paddle.Tensor]]:
        return [pair for pair in self._averages.values() if ownership.is_held_here(pair[1])]

    def state_dict(self) -> dict[str, Any]:
        return {
            key: {name: self._average_of(tensor) for name, tensor in weights.items()}
            for key, weights in self._weights.items()
        }

    def _average_of(self, tensor: paddle.Tensor) -> paddle.Tensor:
        """A tensor that is not trained has no average, and is stored as it is."""
        return self._averages[id(tensor)][1] if id(tensor) in self._averages else tensor

    def set_state_dict(self, state: Mapping[str, Any]) -> None:
        ownership.restore(
            [
                (self._average_of(tensor), state[key][name])
                for key, weights in self._weights.items()
                for name, tensor in weights.items()
                if id(tensor) in self._averages
            ]
        )


def _first_average(tensor: paddle.Tensor) -> paddle.Tensor:
    average = tensor.detach().astype("float32").clone()
    average.name = tensor.name  # In a .pdz, the name links it to the optimizer's state.
    ownership.leave_to_owner(average, tensor)
    return average


def _swap(pairs: list[tuple[paddle.Tensor, paddle.Tensor]]) -> None:
    for tensor, average in pairs:
        weight = tensor.detach().clone()
        assign(tensor, average)
        assign(average, weight)
