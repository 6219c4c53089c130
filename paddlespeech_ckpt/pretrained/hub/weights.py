"""Reads a pretrained model's safetensors files: sharded or not, in fp32, fp16 or bf16."""

import json
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from ...errors import InputError
from ...extras import import_extra
from ..settings import AnySource
from .source import Source

WEIGHTS = "model.safetensors"
_INDEX = "model.safetensors.index.json"


def read_weights(source: AnySource) -> dict[str, np.ndarray]:
    """Every tensor by its name in the files. Those of a floating-point type are given in fp32."""
    if not isinstance(source, Source):
        return source.read_weights()
    import_extra("ml_dtypes", "pretrained", f"reading {source.name}")  # It gives NumPy bfloat16.
    return {name: array for path in _files(source) for name, array in _read(path).items()}


def _files(source: Source) -> list[Path]:
    if single := source.find(WEIGHTS):
        return [single]
    index = source.find(_INDEX)
    if not index:
        raise InputError(
            f"{source.name} has no {WEIGHTS}. A pytorch_model.bin is not read: load the model in "
            "transformers, write it with save_pretrained(), and name that folder."
        )
    try:
        shards = sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
    except (ValueError, LookupError, TypeError, AttributeError):
        raise InputError(f"{index} does not list the shards. Download it again.") from None
    return [source.require(shard) for shard in shards]


def _read(path: Path) -> dict[str, np.ndarray]:
    try:
        with safe_open(path, "numpy") as file:
            names = file.keys()
            return {name: _widened(file.get_tensor(name)) for name in names}
    except SafetensorError as error:
        raise InputError(
            f"{path.resolve()} is cut off or damaged ({error}). Delete it, and download it again."
        ) from None


def _widened(array: np.ndarray) -> np.ndarray:
    return array if array.dtype.kind in "biu" else array.astype(np.float32, copy=False)
