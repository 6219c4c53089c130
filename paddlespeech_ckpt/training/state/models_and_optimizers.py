"""The part of an updater's state that is its models and optimizers, in PaddleSpeech's layout."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...checkpoint.lazy_array import LazyArray
from ...checkpoint.tree import transform
from ...devices.weights import assign, load_weights, weights_of
from ...distributed import ownership
from ...distributed.shared_array import SharedArray
from ...errors import InputError, abridge
from ..optimizers.state import rate_of, slot_tensors


def state_of(models: Mapping[str, Any], optimizers: Mapping[str, Any]) -> dict[str, Any]:
    """The live tensors, under `NAME_params` and `NAME_optimizer`."""
    state = {f"{name}_params": weights_of(model) for name, model in models.items()}
    for name, optimizer in optimizers.items():
        state[f"{name}_optimizer"] = optimizer.state_dict()
    return state


def restore(
    models: Mapping[str, Any], optimizers: Mapping[str, Any], state: Mapping[str, Any]
) -> None:
    """Load what `state_of` gave. Raises an `InputError` for anything that does not fit."""
    needed = [f"{name}_params" for name in models] + [f"{name}_optimizer" for name in optimizers]
    saved = [key for key in state if key.endswith(("_params", "_optimizer"))]
    if not set(needed) <= set(saved):
        raise InputError(
            f"the updater needs {', '.join(needed)}, and the checkpoint has "
            f"{', '.join(saved)}. Use the script that wrote it, or train in another folder."
        )
    for name, model in models.items():
        load_weights(model, state[f"{name}_params"])
    for name, optimizer in optimizers.items():
        _load_optimizer(name, optimizer, state[f"{name}_optimizer"])


def _fetched(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, LazyArray | SharedArray) else value


def _load_optimizer(name: str, optimizer: Any, saved: Mapping[str, Any]) -> None:
    slots = slot_tensors(optimizer)
    # A key that is still a path has matched no live tensor.
    unknown = [key for key in saved if "/" in key]
    missing = [key for key in slots if key not in saved]
    if unknown or missing:
        raise InputError(
            f"the optimizer '{name}' differs from its checkpoint, in "
            f"{abridge(unknown + missing, 3)}. Use the same kind of optimizer on the same "
            "parameters, or train in another folder."
        )
    if not slots:  # The optimizer has no tensors yet, and the state uses Paddle's own names.
        rate = rate_of(optimizer)
        fresh = {"LR_Scheduler": rate.state_dict()} if hasattr(rate, "state_dict") else {}
        fetched = transform(saved, _fetched)
        optimizer.set_state_dict(fresh | fetched)
        return
    ownership.restore([(tensor, saved[key]) for key, tensor in slots.items()])
    for key, master in saved.get("master_weights", {}).items():
        assign(optimizer._master_weights[key], master)
    if "LR_Scheduler" in saved and hasattr(rate := rate_of(optimizer), "set_state_dict"):
        rate.set_state_dict(saved["LR_Scheduler"])
