"""Merges the tensors of a PEFT adapter into its base model's, under transformers' names."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ...checkpoint.lazy_array import Array, LazyArray

ROOT = "base_model.model."  # PEFT puts this before the model's own names.
DOWN = "lora_A.weight"
UP = "lora_B.weight"
_MAGNITUDE = "lora_magnitude_vector"  # of DoRA

_WRAPPERS = re.compile(r"\.(base_layer|modules_to_save|default)(?=\.|$)")
_UNUSED_COPY = ".original_module."
# PyTorch's new names for the parts of a normalised weight, and its old ones.
_WEIGHT_NORM = {
    "parametrizations.weight.original0": "weight_g",
    "parametrizations.weight.original1": "weight_v",
}
# Output layers that share the token embedding, and which a file may therefore leave out.
_TIED = {"proj_out.weight": "model.decoder.embed_tokens.weight"}
_WRONG_BASE = "Is base_model_name_or_path in its adapter_config.json the right model?"


class CannotMerge(Exception):
    """The text gives the cause and the cure."""


def merge(
    base: Mapping[str, Array], adapter: Mapping[str, Array], scale: Callable[[str, int], float]
) -> dict[str, Any]:
    """The base model's tensors as the adapter changes them. Each is computed when it is used.

    Args:
        base: the base model's tensors.
        adapter: the low-rank factors, and the tensors of layers that were trained in full.
        scale: gives the factor of an update, from its layer's path and its rank.
    """
    if not adapter:
        raise CannotMerge("it has no tensors. Save it again.")
    rest = {
        _WRAPPERS.sub("", name.removeprefix(ROOT)): array
        for name, array in adapter.items()
        if _UNUSED_COPY not in name
    }
    ties = {output: found for output, name in _TIED.items() if (found := _name_in(base, name))}
    before = dict(base) | {output: base[embedding] for output, embedding in ties.items()}
    weights = dict(before)
    for name in [name for name in rest if ".lora_" not in name]:
        is_output_layer = name.count(".") == 1  # It may be new, or have another number of tokens.
        if is_output_layer:
            weights[name] = rest.pop(name)
        else:
            weights[_place(weights, name, rest[name].shape)] = rest[name]
            del rest[name]
    layers = [name.removesuffix(f".{DOWN}") for name in rest if name.endswith(f".{DOWN}")]
    for layer in layers:
        down = rest.pop(f"{layer}.{DOWN}")
        up = rest.pop(f"{layer}.{UP}", None)
        magnitude = rest.pop(f"{layer}.{_MAGNITUDE}", None)
        if up is None or not _are_factors(down, up, magnitude):
            raise CannotMerge(f"the tensors of {layer} do not fit each other. Save it again.")
        name = _place(weights, f"{layer}.weight", (len(up), *down.shape[1:]))
        weights[name] = _updated(weights[name], down, up, scale(layer, len(down)), magnitude)
    if rest:
        raise CannotMerge(
            f"{next(iter(rest))} is no update of a linear or a convolutional layer. Call "
            "merge_and_unload() and save_pretrained() in PEFT, and name that folder."
        )
    for output, embedding in ties.items():
        is_changed = any(weights[name] is not before[name] for name in (output, embedding))
        if is_changed and not np.array_equal(weights[output], weights[embedding]):
            raise CannotMerge(
                f"it makes {output} differ from {embedding}, and here they are one tensor. Name "
                "an adapter that leaves both alone, or that was trained with ensure_weight_tying."
            )
    return weights


def _name_in(weights: Mapping[str, Array], name: str) -> str | None:
    """A model that was saved without its output layer lacks the first part of each name."""
    names = [name]
    for new, old in _WEIGHT_NORM.items():
        names += [name.replace(new, old), name.replace(old, new)]
    roots = sorted({stored.partition(".")[0] for stored in weights})
    shorter = [each.partition(".")[2] for each in names]
    longer = [f"{root}.{each}" for root in roots for each in names]
    return next((each for each in (*names, *shorter, *longer) if each in weights), None)


def _place(weights: Mapping[str, Array], name: str, shape: tuple[int, ...]) -> str:
    """The base model's name for a tensor that the adapter changes."""
    found = _name_in(weights, name)
    if not found:
        raise CannotMerge(f"that model has no {name}. {_WRONG_BASE}")
    if weights[found].shape != shape:
        raise CannotMerge(
            f"{name} is {list(shape)} in the adapter, and {list(weights[found].shape)} in that "
            f"model. {_WRONG_BASE}"
        )
    return found


def _are_factors(down: Array, up: Array, magnitude: Array | None) -> bool:
    """`down` is [rank, inputs, *kernel], and `up` is [outputs, rank] with a kernel of ones."""
    if len(down.shape) < 2 or not len(down):
        return False
    if up.shape[1:] != (len(down), *(1 for _ in down.shape[2:])):
        return False
    return magnitude is None or np.prod(magnitude.shape) == len(up)


def _updated(
    weight: Array, down: Array, up: Array, scale: float, magnitude: Array | None
) -> LazyArray:
    def compute() -> np.ndarray:
        rows = (up.reshape(len(up), -1) * np.float32(scale)) @ down.reshape(len(down), -1)
        rows += weight.reshape(rows.shape)
        if magnitude is not None:
            rows *= magnitude.reshape(-1, 1) / np.linalg.norm(rows, axis=1, keepdims=True)
        return rows.reshape(weight.shape)

    return LazyArray(weight.shape, np.float32, compute)
