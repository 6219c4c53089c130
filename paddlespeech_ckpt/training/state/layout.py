"""Remembers where a recipe's tensors go in a checkpoint.

Finding the paths of two thousand tensors takes about as long as copying half a gigabyte.
"""

from typing import Any

from ...checkpoint import tree
from ..model_updater import ModelUpdater
from ..optimizers.state import slot_identities
from . import models_and_optimizers, updater_state


class Layout:
    """For models and optimizers whose `state_dict` holds their live tensors, and nothing else."""

    def __init__(self, updater: ModelUpdater) -> None:
        self._updater = updater
        self._layers: list[Any] = []
        self._identities: list[int] | None = None
        self._skeleton: dict[str, Any] = {}
        self._tensors: dict[str, Any] = {}

    def split(self, rest: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return what `tree.split` makes of the updater's exported state together with `rest`."""
        if self._identities != self._current_identities():
            self._find_paths()
        skeleton, tensors = tree.split(self._updater.counters() | rest, known=self._tensors)
        return self._skeleton | skeleton, tensors

    def _find_paths(self) -> None:
        updater = self._updater
        state = models_and_optimizers.state_of(updater.models, updater.optimizers)
        self._skeleton, self._tensors = tree.split(updater_state.portable(updater, state))
        models = updater.models.values()
        self._layers = [layer for model in models for layer in model.sublayers(include_self=True)]
        self._identities = self._current_identities()

    def _current_identities(self) -> list[int]:
        """They change when a layer gets another tensor, or an optimizer takes its first step."""
        identities = [
            id(part)
            for layer in self._layers
            for parts in (layer._parameters, layer._buffers, layer._sub_layers)
            for part in parts.values()
        ]
        for optimizer in self._updater.optimizers.values():
            identities += slot_identities(optimizer)
        return identities
