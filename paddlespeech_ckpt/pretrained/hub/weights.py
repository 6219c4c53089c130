"""Reads a pretrained model's tensors: safetensors or PyTorch's files, in fp32, fp16 or bf16."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...checkpoint import tensor_file
from ...checkpoint.lazy_array import LazyArray
from ...checkpoint.open_file import OpenFile
from ...checkpoint.torch_files import StoredTensor, TorchFile
from ...errors import InputError

WEIGHTS = "model.safetensors"
TORCH_WEIGHTS = "pytorch_model.bin"


def shards_in(index: Path) -> list[str]:
    """The names of the files that an index lists."""
    try:
        return sorted(set(map(str, json.loads(index.read_bytes())["weight_map"].values())))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise InputError(f"{index} does not list the shards. Download it again.") from None


def read_tensors(paths: Sequence[Path]) -> dict[str, Any]:
    """The lazy arrays in the files, by name. Those of a floating-point type are given in fp32."""
    arrays: dict[str, LazyArray] = {}
    for path in paths:
        arrays |= _in_safetensors(path) if path.suffix == ".safetensors" else _in_torch_file(path)
    return {n: a.astype(np.float32) if a.dtype.kind == "f" else a for n, a in arrays.items()}


def _in_safetensors(path: Path) -> dict[str, LazyArray]:
    try:
        return tensor_file.arrays_in(OpenFile(path))
    except ValueError as error:
        raise InputError(
            f"{path.resolve()} is cut off or damaged ({error}). Delete it, and download it again."
        ) from None


def _in_torch_file(path: Path) -> dict[str, LazyArray]:
    file = TorchFile(path)
    entries = file.content.items() if isinstance(file.content, dict) else ()
    arrays = {str(n): file.array(each) for n, each in entries if isinstance(each, StoredTensor)}
    if not arrays:
        raise InputError(
            f"{path} holds no tensors by name. Write the model with save_pretrained()."
        )
    return arrays
