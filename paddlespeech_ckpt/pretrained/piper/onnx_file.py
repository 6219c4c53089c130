"""Recovers the weights from a voice's .onnx file, in which some of them have lost their names."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ...extras import import_extra
from .contents import Contents

# In the metadata of our own exports, as JSON: the recipe's keys, and each tensor's name by path.
OWN_KEYS = "recipe_keys"
OWN_TENSORS = "tensor_names"

_NAMED = ("enc_p.", "dp.", "flow.", "dec.")
_EMBEDDINGS = {"input": "enc_p.emb.weight", "sid": "emb_g.weight"}  # by the input that they look up
_DILATED = re.compile(r"dec\.resblocks\.(\d+)\.convs1?\.(\d+)\.bias")


def read_onnx(path: Path) -> Contents:
    """Return the network in a file that Piper or this package has exported."""
    onnx = import_extra("onnx", "piper", f"reading {path.name}")
    try:
        model = onnx.load_model_from_string(path.read_bytes())
        constants = {
            name: onnx.numpy_helper.to_array(tensor).astype(np.float32, copy=False)
            for name, tensor in _constants(model.graph)
            if not onnx.external_data_helper.uses_external_data(tensor)
        }
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except Exception:  # the errors of protobuf, and NumPy's for a tensor that is too short
        raise InputError(
            f"{path.resolve()} is cut off, or is not an ONNX file. Delete it, and download it "
            "again."
        ) from None
    if any(name.endswith((".int8", "_quantized")) for name in constants):
        raise InputError(f"{path} has 8-bit weights. Name the voice's file in full precision.")
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    if OWN_TENSORS not in metadata:
        return _read_pipers(list(model.graph.node), constants)
    names = json.loads(metadata[OWN_TENSORS])
    weights = {ours: constants[name] for ours, name in names.items() if name in constants}
    return Contents(weights, own_keys=json.loads(metadata[OWN_KEYS]))


def _constants(graph: Any) -> Iterator[tuple[str, Any]]:
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            tensors[node.output[0]] = node.attribute[0].t
        elif node.op_type == "Identity" and node.input[0] in tensors:  # Equal ones are stored once.
            tensors[node.output[0]] = tensors[node.input[0]]
    yield from tensors.items()


def _read_pipers(nodes: list[Any], constants: dict[str, np.ndarray]) -> Contents:
    weights = {name: array for name, array in constants.items() if name.startswith(_NAMED)}
    strides = []
    dilations = {}
    for node in nodes:
        if node.op_type == "Gather" and node.input[1] in _EMBEDDINGS and node.input[0] in constants:
            weights[_EMBEDDINGS[node.input[1]]] = constants[node.input[0]]
        if node.op_type not in ("Conv", "ConvTranspose") or len(node.input) < 3:
            continue
        # Weight normalisation is folded into a nameless kernel, while the bias keeps its name.
        _, kernel, bias = node.input
        if bias in weights and kernel in constants:
            weights[f"{bias.removesuffix('bias')}weight"] = constants[kernel]
        if node.op_type == "ConvTranspose":
            strides.append(_attribute(node, "strides"))
        elif match := _DILATED.fullmatch(bias):
            dilations[int(match[1]), int(match[2])] = _attribute(node, "dilations")
    weights |= _duration_scale(nodes, constants)
    blocks = len({block for block, _ in dilations}) // max(1, len(strides))
    by_block = [[dilations[at] for at in sorted(dilations) if at[0] == n] for n in range(blocks)]
    return Contents(weights, strides, by_block)


def _attribute(node: Any, name: str) -> int:
    return next((attribute.ints[0] for attribute in node.attribute if attribute.name == name), 1)


def _duration_scale(nodes: list[Any], constants: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The last flow of the durations is `(x - m) * exp(-logs)`, and the export folds the minus."""
    for node in nodes:
        if node.op_type == "Exp" and np.shape(constants.get(node.input[0], ())) == (2, 1):
            return {"dp.flows.0.logs": -constants[node.input[0]]}
    return {}
