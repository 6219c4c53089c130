"""Stores the weights of an ONNX graph in 8 bits, with a scale for each channel."""

import logging
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..devices.onnx_session import import_onnxruntime

if TYPE_CHECKING:
    import onnx

_FEWEST_VALUES = 1024  # Smaller tensors save nothing, and are often the sensitive ones.


def quantise(
    model: "onnx.ModelProto", weights: Collection[str], scratch: Path
) -> "onnx.ModelProto":
    """Return `model` in int8. `scratch` takes temporary files.

    Only the constants named in `weights` change, so filterbanks and Fourier bases stay exact.
    Matrix products also compute in int8. Convolutions and GRUs would be slower so, and their
    weights return to float32 when the graph is loaded.
    """
    import onnx

    large = _lift_weights(model.graph, weights)
    products = [n.name for n in model.graph.node if n.op_type == "MatMul" and n.input[1] in large]
    if products:
        model = _quantise_products(model, products, scratch)
    used = {name for node in model.graph.node for name in node.input}
    for tensor in [tensor for tensor in model.graph.initializer if tensor.name in large]:
        model.graph.initializer.remove(tensor)
        if tensor.name in used:
            _add_packed(model.graph, tensor.name, onnx.numpy_helper.to_array(tensor))
    return model


def _lift_weights(graph: "onnx.GraphProto", weights: Collection[str]) -> set[str]:
    """Turn the large `weights` from nodes into initializers, and return their names."""
    large = set()
    for node in [node for node in graph.node if node.op_type == "Constant"]:
        tensor = node.attribute[0].t
        is_large = len(tensor.dims) > 1 and np.prod(tensor.dims) >= _FEWEST_VALUES
        if is_large and node.output[0] in weights:
            tensor.name = node.output[0]
            large.add(tensor.name)
            graph.initializer.append(tensor)
            graph.node.remove(node)
    return large


def _quantise_products(
    model: "onnx.ModelProto", nodes: list[str], scratch: Path
) -> "onnx.ModelProto":
    import onnx

    quantization = import_onnxruntime("onnxruntime.quantization")
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        before = Path(folder, "float.onnx")
        after = Path(folder, "int8.onnx")
        onnx.save(model, before)
        logging.disable(logging.WARNING)  # It gives advice through the root logger.
        try:
            # Unsigned weights, because signed ones overflow on x86 processors without VNNI.
            kind = quantization.QuantType.QUInt8
            quantization.quantize_dynamic(
                before,
                after,
                ["MatMul"],
                per_channel=True,
                weight_type=kind,
                nodes_to_quantize=nodes,
            )
        finally:
            logging.disable(logging.NOTSET)
        return onnx.load(after)


def _add_packed(graph: "onnx.GraphProto", name: str, weight: np.ndarray) -> None:
    """Provide the tensor `name` as the product of int8 values and a scale for each row."""
    from onnx import TensorProto, helper, numpy_helper

    peaks = np.abs(weight).max(axis=tuple(range(1, weight.ndim)), keepdims=True)
    scale = np.where(peaks > 0, peaks / 127, 1).astype(np.float32)
    values = np.round(weight / scale).astype(np.int8)
    graph.initializer.append(numpy_helper.from_array(values, f"{name}.int8"))
    graph.initializer.append(numpy_helper.from_array(scale, f"{name}.scale"))
    graph.node.insert(0, helper.make_node("Mul", [f"{name}.float", f"{name}.scale"], [name]))
    cast = helper.make_node("Cast", [f"{name}.int8"], [f"{name}.float"], to=TensorProto.FLOAT)
    graph.node.insert(0, cast)
