"""The mean of several checkpoints' weights."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..errors import InputError
from . import folder, lora
from .folder import Checkpoint, Record
from .lazy_array import Array, LazyArray, is_float, widen_bfloat16

_MOST_OPEN = 100  # checkpoints. A process may have only so many open files.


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

    Each mean is computed when it is used. Integer tensors, the step number and the files come from
    the last path.
    """
    terms: dict[str, list[Array]] = {}
    for number, path in enumerate(paths, 1):
        last = read_weights(path)
        floats = {name: array for name, array in last.arrays.items() if is_float(array)}
        if number == 1:
            shapes = _shapes(floats)
        if _shapes(floats) != shapes:
            raise InputError(f"{path} and {paths[0]} hold different models.")
        for name, array in floats.items():
            terms.setdefault(name, []).append(array)
        if number % _MOST_OPEN == 0:
            terms = {name: [_sum(arrays)] for name, arrays in terms.items()}
    for name, arrays in terms.items():
        last.arrays[name] = _mean(arrays, len(paths), last.arrays[name].dtype)
    # Drop the metrics, because they were not measured on the averaged weights.
    last.record = Record(last.record.iteration, last.record.epoch)
    return last


def _shapes(arrays: dict[str, Array]) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in arrays.items()}


def _sum(arrays: Sequence[Array]) -> np.ndarray:
    total = np.zeros(arrays[0].shape)
    for array in arrays:
        total += widen_bfloat16(array)
    return total


def _mean(arrays: Sequence[Array], count: int, dtype: np.dtype) -> LazyArray:
    def compute() -> np.ndarray:
        total = _sum(arrays)
        total /= count
        return _narrow(total, dtype)

    return LazyArray(arrays[0].shape, dtype, compute)


def _narrow(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if dtype == np.uint16:  # bfloat16
        array = (np.asarray(array, np.float32).view(np.uint32) + 0x8000) >> 16
    return np.asarray(array, dtype)
