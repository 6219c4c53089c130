"""Reads a training checkpoint of Piper, as PyTorch Lightning writes it."""

import ast
from pathlib import Path
from typing import Any

import numpy as np

from ...checkpoint.torch_files import StoredTensor, TorchFile
from ...errors import InputError
from .contents import Contents

GENERATOR = "model_g."
DISCRIMINATOR = "model_d."
# Newer releases of PyTorch have other names for the two parts of weight normalisation.
_RENAMED = {
    "parametrizations.weight.original0": "weight_g",
    "parametrizations.weight.original1": "weight_v",
}


def read_checkpoint(path: Path, network: str = GENERATOR) -> Contents:
    """Return the generator or the discriminators of a `.ckpt` file."""
    file = TorchFile(path)
    state = _part(file, "state_dict")
    settings = _part(file, "hyper_parameters")
    tensors = {
        _usual_name(name.removeprefix(network)): tensor
        for name, tensor in state.items()
        if isinstance(tensor, StoredTensor) and str(name).startswith(network)
    }
    weights: dict[str, np.ndarray] = file.read(tensors)
    try:
        strides = [int(stride) for stride in _literal(settings["upsample_rates"])]
        dilations = [list(map(int, row)) for row in _literal(settings["resblock_dilation_sizes"])]
    except (KeyError, TypeError, ValueError, SyntaxError):
        raise InputError(
            f"{path} does not have the sizes of Piper's decoder in its hyper_parameters. Name a "
            "checkpoint that Piper's training wrote."
        ) from None
    return Contents(weights, strides, dilations)


def _part(file: TorchFile, name: str) -> dict[Any, Any]:
    part = file.content.get(name) if isinstance(file.content, dict) else None
    return part if isinstance(part, dict) else {}


def _usual_name(name: str) -> str:
    for new, usual in _RENAMED.items():
        name = name.replace(new, usual)
    return name


def _literal(value: Any) -> Any:
    """Piper's command line may pass a tuple on as text."""
    return ast.literal_eval(value) if isinstance(value, str) else value
