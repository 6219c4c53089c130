"""Reads a pretrained model's safetensors files: sharded or not, in fp32, fp16 or bf16."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from ...checkpoint import tensor_file
from ...checkpoint.open_file import OpenFile
from ...errors import InputError
from ..settings import AnySource
from .source import Source

WEIGHTS = "model.safetensors"
_INDEX = "model.safetensors.index.json"


def read_weights(source: AnySource) -> dict[str, Any]:
    """Every tensor by its name in the files. Those of a floating-point type are given in fp32.

    Those in safetensors files are lazy arrays.
    """
    if not isinstance(source, Source):
        return source.read_weights()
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


def _read(path: Path) -> dict[str, Any]:
    try:
        arrays = tensor_file.arrays_in(OpenFile(path))
    except ValueError as error:
        raise InputError(
            f"{path.resolve()} is cut off or damaged ({error}). Delete it, and download it again."
        ) from None
    return {n: a.astype(np.float32) if a.dtype.kind == "f" else a for n, a in arrays.items()}
