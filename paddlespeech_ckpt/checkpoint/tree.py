"""Nested state as JSON plus named arrays, so that storing it needs no pickle.

In the JSON, an object whose first key starts with "$" stands for what JSON lacks: an array, a
tensor, a tuple, a set, bytes, a path, a non-finite float, or a mapping with other keys than text.
"""

import base64
import math
from collections import deque
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from .lazy_array import LazyArray

_STORABLE_KINDS = "biuf"


class Tensor(NamedTuple):
    """A framework tensor: its value, and the name that the framework gave it."""

    name: str
    value: Any


def split(
    state: Any, prefix: str = "", known: Mapping[str, Any] = {}
) -> tuple[Any, dict[str, Any]]:
    """Return the JSON skeleton of `state`, and its arrays and tensor values by path.

    The result includes the `known` values of an earlier split, which keep their paths.
    """
    leaves = dict(known)
    paths = {id(value): path for path, value in known.items()}

    def add_leaf(value: Any, path: str) -> str:
        if id(value) not in paths:  # tied weights are stored once
            while path in leaves:
                path += "'"
            paths[id(value)] = path
            leaves[path] = value
        return paths[id(value)]

    return _encode(state, prefix, add_leaf), leaves


# An inner function that calls itself is a cycle. It would keep the arrays and their files alive.
def _encode(value: Any, path: str, add_leaf: Callable[[Any, str], str]) -> Any:
    def encode_child(key: object, item: Any) -> Any:
        return _encode(item, f"{path}/{key}" if path else str(key), add_leaf)

    if isinstance(value, Tensor):
        return {"$tensor": add_leaf(value.value, path), "name": value.name}
    if isinstance(value, np.ndarray) and value.dtype.kind in _STORABLE_KINDS:
        return {"$array": add_leaf(value, path)}
    if isinstance(value, np.number | np.bool_):
        return {"$scalar": _encode(value.item(), path, add_leaf), "dtype": value.dtype.name}
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, bytes):
        return {"$bytes": base64.b64encode(value).decode()}
    if isinstance(value, Path):
        return {"$path": str(value)}
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: encode_child(key, item) for key, item in value.items()}
        return {
            "$pairs": [
                [_encode(key, path, add_leaf), encode_child(key, item)]
                for key, item in value.items()
            ]
        }
    if isinstance(value, list | tuple | set | deque):
        items = [encode_child(number, item) for number, item in enumerate(value)]
        if isinstance(value, deque):
            return {"$deque": items, "maxlen": value.maxlen}
        if isinstance(value, list):
            return items
        return {"$tuple" if isinstance(value, tuple) else "$set": items}
    raise InputError(
        f"cannot save '{path}', a {type(value).__name__}: checkpoints hold no pickles. Make "
        "state_dict() return tensors, arrays, numbers, text, and lists and dicts of them."
    )


def join(skeleton: Any, arrays: Mapping[str, Any]) -> Any:
    """Rebuild a state from its skeleton and its arrays. This is the inverse of `split`.

    Only the value of a `Tensor` stays lazy.
    """

    def decode(node: Any) -> Any:
        return join(node, arrays)

    match skeleton:
        case list():
            return [decode(item) for item in skeleton]
        case {"$tensor": path, "name": name}:
            return Tensor(name, arrays[path])
        case {"$array": path}:
            array = arrays[path]
            return np.asarray(array) if isinstance(array, LazyArray) else array
        case {"$scalar": value, "dtype": dtype}:
            return np.dtype(dtype).type(decode(value))
        case {"$float": text}:
            return float(text)
        case {"$bytes": text}:
            return base64.b64decode(text)
        case {"$path": text}:
            return Path(text)
        case {"$pairs": pairs}:
            return dict(decode(pairs))
        case {"$tuple": items}:
            return tuple(decode(items))
        case {"$set": items}:
            return set(decode(items))
        case {"$deque": items, "maxlen": maxlen}:
            return deque(decode(items), maxlen)
        case dict():
            return {key: decode(item) for key, item in skeleton.items()}
    return skeleton


def transform(state: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of the containers of `state`, with `change` applied to all they hold."""
    if isinstance(state, Mapping):
        return {key: transform(item, change) for key, item in state.items()}
    if type(state) in (list, tuple):
        return type(state)(transform(item, change) for item in state)
    return change(state)
