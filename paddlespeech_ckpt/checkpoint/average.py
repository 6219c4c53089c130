"""The mean of several checkpoints' weights."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..errors import InputError
from . import folder, lora
from .folder import Checkpoint, Record


def read_weights(path: Path) -> Checkpoint:
    """A checkpoint reduced to what inference needs: its files, and its weights with LoRA merged."""
    full = folder.read(path, weights_only=True)
    weights = full.weights()
    if not weights:
        raise InputError(f"{path} holds no weights: its state has no key ending in '_params'.")
    merged = {
        name: lora.merged(tensors) if isinstance(tensors, dict) else tensors
        for name, tensors in weights.items()
    }
    return Checkpoint.of(full.record, merged, full.files)


def average(paths: Sequence[Path]) -> Checkpoint:
    """Return a checkpoint with the mean weights of the checkpoints at `paths`.

    Only one checkpoint and the sums are in memory at a time. Integer tensors, the step number and
    the files come from the last path.
    """
    sums: dict[str, np.ndarray] = {}
    for path in paths:
        last = None  # Free the previous checkpoint before reading the next one.
        last = read_weights(path)
        floats = {name: array for name, array in last.arrays.items() if _is_float(array)}
        if not sums:
            sums = {name: np.zeros(array.shape) for name, array in floats.items()}
        if _shapes(floats) != _shapes(sums):
            raise InputError(f"{path} and {paths[0]} hold different models.")
        for name in sums:
            sums[name] += _widen(floats.pop(name))
    assert last
    for name, total in sums.items():
        last.arrays[name] = _narrow(total / len(paths), last.arrays[name].dtype)
    # Drop the metrics, because they were not measured on the averaged weights.
    last.record = Record(last.record.iteration, last.record.epoch)
    return last


def _shapes(arrays: dict[str, np.ndarray]) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in arrays.items()}


# Paddle stores bfloat16 in uint16 arrays. Each value is the upper half of a float32.
def _is_float(array: np.ndarray) -> bool:
    return array.dtype.kind == "f" or array.dtype == np.uint16


def _widen(array: np.ndarray) -> np.ndarray:
    return (array.astype(np.uint32) << 16).view(np.float32) if array.dtype == np.uint16 else array


def _narrow(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if dtype == np.uint16:
        array = (np.asarray(array, np.float32).view(np.uint32) + 0x8000) >> 16
    return np.asarray(array, dtype)
