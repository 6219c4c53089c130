"""Writes an ONNX graph operator by operator."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper
from onnx.external_data_helper import set_external_data

RUNTIME_DOMAIN = "com.microsoft"  # of ONNX Runtime's fused operators

Value = str | np.ndarray | list[int]  # a tensor's name, or a constant

_OPSET = 17
_IR_VERSION = 8
_MOST_EMBEDDED_BYTES = 2_000_000_000  # Protobuf holds less than 2 GiB.
_SMALL_BYTES = 1024  # ONNX Runtime wants shapes and indices in the graph's own file.
_ALIGNMENT = 1 << 16  # so that the weights can be mapped into memory
# With all 8 bits in both factors, a sum overflows on x86 processors without VNNI.
_LARGEST_WEIGHT = 64
_LARGEST_INPUT = 127
_ZERO_POINT = np.array(128, np.uint8)


class GraphWriter:
    """Its methods take and return the names of tensors."""

    def __init__(self) -> None:
        self._nodes: list[NodeProto] = []
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []
        self._constants: dict[str, np.ndarray] = {}
        self._rounded: dict[str, tuple[str, str]] = {}
        self._names = (f"t{number}" for number in itertools.count())

    def input(self, name: str, dtype: type, rank: int) -> str:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._inputs.append(helper.make_tensor_value_info(name, kind, [None] * rank))
        return name

    def optional_input(self, name: str, default: np.ndarray) -> str:
        self._constants[name] = default
        return self.input(name, default.dtype.type, default.ndim)

    def output(self, name: str, x: str, rank: int, dtype: type = np.float32) -> None:
        self._nodes.append(helper.make_node("Identity", [x], [name]))
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._outputs.append(helper.make_tensor_value_info(name, kind, [None] * rank))

    def constant(self, value: Value) -> str:
        if isinstance(value, str):
            return value
        name = next(self._names)
        self._constants[name] = np.asarray(value)
        return name

    def __call__(self, operator: str, *inputs: Value, **attributes: Any) -> str:
        """Add an operator that has one result."""
        name = next(self._names)
        names = [self.constant(value) for value in inputs]
        self._nodes.append(helper.make_node(operator, names, [name], **attributes))
        return name

    def in_int8(self, x: str) -> tuple[str, str]:
        """The matrix `x` in 8 bits around `_ZERO_POINT`, and its scales [rows, 1].

        ONNX Runtime would take one scale for all rows. A few of Whisper's positions have very
        large values, which then ruin the others, and a window's text would depend on its batch.
        """
        if x not in self._rounded:
            highest = self("ReduceMax", x, axes=[1])
            lowest = self("ReduceMin", x, axes=[1])
            peaks = self("Max", highest, self("Neg", lowest), scalar(1e-6))
            scales = self("Div", peaks, scalar(_LARGEST_INPUT))
            flat = self("Squeeze", scales, [1])
            zeros = self("Expand", _ZERO_POINT, self("Shape", flat))
            self._rounded[x] = self("QuantizeLinear", x, flat, zeros, axis=0), scales
        return self._rounded[x]

    @contextmanager
    def branch(self) -> Iterator[list[NodeProto]]:
        """The operators within go into the yielded list, for `choose`."""
        outer = self._nodes
        self._nodes = []
        yield self._nodes
        self._nodes = outer

    def choose(self, condition: str, then: list[NodeProto], otherwise: list[NodeProto]) -> str:
        """The result of the last operator in one of two branches. The other is not computed."""

        def as_graph(nodes: list[NodeProto]) -> GraphProto:
            result = helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, None)
            return helper.make_graph(nodes, next(self._names), [], [result])

        return self("If", condition, then_branch=as_graph(then), else_branch=as_graph(otherwise))

    def save(self, path: Path, metadata: Mapping[str, object]) -> None:
        """A graph that is too large for one file gets NAME.weights beside it."""
        model = helper.make_model(
            helper.make_graph(self._nodes, path.stem, self._inputs, self._outputs),
            opset_imports=[helper.make_opsetid("", _OPSET), helper.make_opsetid(RUNTIME_DOMAIN, 1)],
            ir_version=_IR_VERSION,
        )
        helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
        self._add_constants(model, path.with_suffix(".weights"))
        path.write_bytes(model.SerializeToString())

    def _add_constants(self, model: ModelProto, weights: Path) -> None:
        weights.unlink(missing_ok=True)
        is_large = sum(array.nbytes for array in self._constants.values()) > _MOST_EMBEDDED_BYTES
        for name, array in self._constants.items():
            tensor = numpy_helper.from_array(array, name)
            if is_large and array.nbytes > _SMALL_BYTES:
                with weights.open("ab") as file:
                    file.write(bytes(-file.tell() % _ALIGNMENT))
                    set_external_data(tensor, weights.name, file.tell(), array.nbytes)
                    file.write(tensor.raw_data)
                tensor.ClearField("raw_data")
            model.graph.initializer.append(tensor)


class Matrix:
    """A weight [outputs, inputs] in float32."""

    def __init__(self, graph: GraphWriter, weight: np.ndarray) -> None:
        self._graph = graph
        self._weight = graph.constant(weight)

    def times(self, x: str, bias: Sequence[np.ndarray] = ()) -> str:
        """[rows, inputs] -> [rows, outputs]."""
        return self._graph("Gemm", x, self._weight, *bias, transB=1)

    def rows(self, numbers: str) -> str:
        """[n] -> [n, inputs]."""
        return self._graph("Gather", self._weight, numbers)


class Int8Matrix:
    """A `Matrix` in 8-bit integers, with a scale for each output."""

    def __init__(self, graph: GraphWriter, weight: np.ndarray) -> None:
        self._graph = graph
        peaks = np.abs(weight).max(axis=1)
        scales = np.where(peaks > 0, peaks / _LARGEST_WEIGHT, 1).astype(np.float32)
        self._values = graph.constant(np.round(weight.T / scales).astype(np.int8))
        self._scales = graph.constant(scales)

    def times(self, x: str, bias: Sequence[np.ndarray] = ()) -> str:
        graph = self._graph
        rounded, row_scales = graph.in_int8(x)
        factors = rounded, self._values, scalar(1), self._scales, _ZERO_POINT
        product = graph("MatMulIntegerToFloat", *factors, domain=RUNTIME_DOMAIN)
        scaled = graph("Mul", product, row_scales)
        return graph("Add", scaled, *bias) if bias else scaled

    def rows(self, numbers: str) -> str:
        graph = self._graph
        values = graph("Cast", graph("Gather", self._values, numbers, axis=1), to=TensorProto.FLOAT)
        return graph("Transpose", graph("Mul", values, graph("Gather", self._scales, numbers)))


def scalar(number: float) -> np.ndarray:
    return np.array(number, np.float32)
