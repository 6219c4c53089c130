"""The updater that a script uses or derives from."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import paddle

from ...devices import host_memory, randomness
from ...devices.spans import span
from ...distributed import ranks
from ...errors import InputError, abridge
from ..model_updater import ModelUpdater
from ..reporter import report, to_float
from ..state import updater_state
from ..updater import UpdaterState
from .loader_position import LoaderPosition, length_of


class StandardUpdater(ModelUpdater):
    """One model, one optimizer, one loader. Override `update_core` for a step of your own.

    A subclass may skip this `__init__` and set `models`, `optimizers`, `dataloader`, `state` and
    `train_iterator` itself, so every other attribute has a default on the class.
    """

    msg = ""  # text for the log line
    train_iterator: Iterator[Any] | None = None
    batch_size = 0
    _loader_position: LoaderPosition | None = None

    def __init__(
        self,
        model: paddle.nn.Layer,
        optimizer: paddle.optimizer.Optimizer,
        dataloader: Iterable[Any],
        init_state: UpdaterState | None = None,
    ) -> None:
        super().__init__(init_state)
        self.model = model
        self.models = {"main": model}
        self.optimizer = optimizer
        self.optimizers = {"main": optimizer}
        self.dataloader = dataloader

    @property
    def updates_per_epoch(self) -> int | None:
        return length_of(self.dataloader)

    def step_at_end_of(self, epochs: int) -> int | None:
        """The step that completes so many epochs, if the loader has a length."""
        steps = epochs * (self.updates_per_epoch or 0)
        return steps or None

    def _position(self) -> LoaderPosition:
        self._loader_position = self._loader_position or LoaderPosition(self)
        return self._loader_position

    def _count_batch(self, batch: Any) -> None:
        self.batch_size = _size_of(batch)
        if self._epoch_has_ended():
            self.state.epoch += 1

    def _epoch_has_ended(self) -> bool:
        if length := self.updates_per_epoch:
            return self.state.iteration % length == 0
        return self._position().has_ended()

    def update_core(self, batch: Any) -> None:
        """Call the model on the batch. It returns the loss, or a dict with the loss at "main"."""
        self.optimizer.clear_grad()
        self.guard.remember_statistics(self.model)
        with span("forward"):
            output = call_on(self.model, batch)
        losses = output if isinstance(output, Mapping) else {"main": output}
        if "main" not in losses:
            raise InputError(f"the model returned {abridge(list(losses))}; name its loss 'main'.")
        with span("backward"):
            losses["main"].backward()
        for name, loss in losses.items():
            report(name, to_float(loss))
        gradients = [grad for p in self.model.parameters() if (grad := p.grad) is not None]
        is_finite_here = _all_finite([losses["main"], *gradients])
        is_finite_on_all_ranks = not ranks.anywhere(not is_finite_here)
        if self.guard.admits(is_finite_on_all_ranks, self.state.iteration + 1):
            with span("optimizer"):
                self.optimizer.step()

    def read_batch(self) -> Any:
        return self._position().next_batch()

    def new_epoch(self) -> None:
        """Start another pass over the loader."""
        self._position().set_epoch(self.state.epoch)
        self.train_iterator = iter(self.dataloader)

    def tell(self) -> dict[str, Any]:
        return super().tell() | {"data": self._position().tell()}

    def seek(self, place: Mapping[str, Any]) -> None:
        loader_uses_generators = self._position().seek(place.get("data"))
        if "generators" in place:
            randomness.restore(place["generators"], paddle_only=loader_uses_generators)

    @updater_state.built_in
    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        super().set_state_dict(state_dict)
        self._loader_position = None  # The position in the data is derived from the iteration.


def call_on(model: paddle.nn.Layer, batch: Any) -> Any:
    """Call `model` with a dict as keywords, a list or tuple as arguments, or else with `batch`."""
    if isinstance(batch, Mapping):
        return model(**batch)
    return model(*batch) if isinstance(batch, list | tuple) else model(batch)


def _size_of(batch: Any) -> int:
    if isinstance(batch, Mapping):
        batch = list(batch.values())
    first = batch[0] if type(batch) in (list, tuple) and batch else batch
    return length_of(first) or 1


def _all_finite(tensors: list[paddle.Tensor]) -> bool:
    # A sum is finite only if every term is. Sparse gradients cannot be summed, and go unchecked.
    dense = [tensor for tensor in tensors if tensor.is_dense()]
    if all(map(host_memory.can_view, dense)):  # NumPy takes half of Paddle's time.
        return all(math.isfinite(np.einsum("i->", host_memory.view(t).ravel())) for t in dense)
    sums = [tensor.detach().astype("float32").sum() for tensor in dense]
    return math.isfinite(paddle.add_n(sums).item())
