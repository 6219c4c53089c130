"""Converts a `Graph` with paddle2onnx, and gives the result its names, defaults and metadata."""

import faulthandler
import json
import multiprocessing
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import paddle

from ..errors import InputError, RunError
from ..extras import import_extra
from ..tasks.graph import Graph
from .checks import Case, input_shapes, raise_if_full, save_program

if TYPE_CHECKING:
    import onnx

_OPSET = 17  # the first with LayerNormalization
_IR_VERSION = 8  # that of this opset, so that older runtimes accept the file
_PROGRAM = "model.json"
_RESULT = "converted.onnx"
_MESSAGES = "messages.txt"


def require_converter() -> None:
    """Raise an `InputError` unless paddle2onnx can run."""
    if paddle.__version__.startswith("2."):
        raise InputError(
            f"paddle2onnx needs Paddle 3, and this is {paddle.__version__}. Export in an "
            'environment that has pip install ".[cpu,onnx]"; it opens the same runs.'
        )
    import_extra("paddle2onnx", "onnx", "--format onnx")


def convert(
    graph: Graph, cases: Sequence[Case], metadata: Mapping[str, object], scratch: Path
) -> "onnx.ModelProto":
    """Return `graph` in ONNX, with `metadata` beside its own. `scratch` takes temporary files."""
    import onnx

    with tempfile.TemporaryDirectory(dir=scratch) as name:
        try:
            # Pruning would refuse an input that has no effect, such as a single voice's speaker.
            save_program(graph.layer, cases, Path(name, "model"), skip_prune_program=True)
            model = onnx.load_model_from_string(_run_paddle2onnx(Path(name)))
        except Exception:
            raise_if_full(Path(name))
            raise
        _repair_attributes(model.graph, Path(name, _PROGRAM))
    _repair_slices(model.graph)
    _drop_unused_weights(model.graph)
    _declare_inputs(model.graph, graph, cases)
    _name_outputs(model.graph, graph.outputs)
    model.ir_version = _IR_VERSION
    values = {**metadata, **graph.metadata}
    onnx.helper.set_model_props(model, {key: str(value) for key, value in values.items()})
    return model


def _run_paddle2onnx(folder: Path) -> bytes:
    """It gets a process of its own, because it aborts on an operator that it does not know."""
    process = multiprocessing.get_context("fork").Process(target=_convert_in, args=(folder,))
    process.start()
    try:
        process.join()
    finally:
        process.kill()
    if process.exitcode:
        output = (folder / _MESSAGES).read_text(errors="replace")
        cause = " ".join(output.partition("-----")[0].split())  # A C++ traceback follows.
        raise RunError(
            f"paddle2onnx cannot convert this model: {cause[-500:].rstrip('.')}. Try "
            "--format inference."
        )
    return (folder / _RESULT).read_bytes()


def _convert_in(folder: Path) -> None:
    import paddle2onnx

    faulthandler.disable()
    with (folder / _MESSAGES).open("wb") as messages:
        for stream in (1, 2):
            os.dup2(messages.fileno(), stream)
    program = str(folder / _PROGRAM)
    weights = str(folder / "model.pdiparams")
    # One of its optimisers would install packages, and ONNX Runtime optimises the graph anyway.
    options = {"opset_version": _OPSET, "optimize_tool": None}
    (folder / _RESULT).write_bytes(paddle2onnx.export(program, weights, **options))


def _drop_unused_weights(converted: "onnx.GraphProto") -> None:
    """Remove those that only training needs, such as an attention decoder's."""
    used = set(_names_used_in(converted))
    for node in list(converted.node):
        if node.op_type == "Constant" and node.output[0] not in used:
            converted.node.remove(node)


def _names_used_in(converted: "onnx.GraphProto") -> Iterator[str]:
    yield from (output.name for output in converted.output)
    for node in converted.node:
        yield from node.input
        for attribute in node.attribute:
            yield from _names_used_in(attribute.g)  # the body of a loop or a branch


def _repair_attributes(converted: "onnx.GraphProto", program: Path) -> None:
    """Paddle 3.3 stores two numbers as doubles, for which paddle2onnx 2.0 writes random memory."""
    (block,) = json.loads(program.read_bytes())["program"]["regions"][0]["blocks"]
    slopes = [
        attribute["AT"]["D"]
        for operator in block["ops"]
        if operator["#"].endswith(".leaky_relu")
        for attribute in operator["A"]
        if attribute["N"] == "negative_slope"
    ]
    leaky = (node for node in converted.node if node.op_type == "LeakyRelu")
    for node, slope in zip(leaky, slopes, strict=False):
        node.attribute[0].f = slope
    for node in converted.node:
        if node.op_type == "Pad":
            del node.input[2:]  # The value to pad with is then 0, as in all of our models.


def _repair_slices(converted: "onnx.GraphProto") -> None:
    """A slice's bounds have to be vectors, and for `x[:n]` paddle2onnx gives it a scalar."""
    from onnx import helper, numpy_helper

    converted.initializer.append(numpy_helper.from_array(np.array([-1]), "vector_shape"))
    for number, node in reversed(list(enumerate(converted.node))):
        for at in (1, 2) if node.op_type == "Slice" else ():
            bound, node.input[at] = node.input[at], f"{node.output[0]}.bound{at}"
            reshape = helper.make_node("Reshape", [bound, "vector_shape"], [node.input[at]])
            converted.node.insert(number, reshape)


def _declare_inputs(converted: "onnx.GraphProto", graph: Graph, cases: Sequence[Case]) -> None:
    """List all inputs in their order, also unused ones. sherpa-onnx gives them by position."""
    from onnx import helper, numpy_helper

    del converted.input[:]
    for name, shape in input_shapes(cases).items():
        kind = helper.np_dtype_to_tensor_dtype(cases[0].inputs[name].dtype)
        converted.input.append(helper.make_tensor_value_info(name, kind, shape))
    for name, value in graph.defaults.items():
        converted.initializer.append(numpy_helper.from_array(value, name))


def _name_outputs(converted: "onnx.GraphProto", names: Sequence[str]) -> None:
    from onnx import helper

    for number, output in enumerate(converted.output):
        name = names[number] if number < len(names) else f"output_{number}"
        converted.node.append(helper.make_node("Identity", [output.name], [name]))
        output.name = name
