"""FastConformer and its heads in ONNX's operators. `sherpa.py` describes their inputs.

A trace could not exceed 2 GB. Between the layers, a batch's frames are the rows of one matrix.
"""

import numpy as np
import paddle
from onnx import TensorProto
from paddle import Tensor, nn

from ....modules.conformer import ConformerBlock, Convolution
from ....modules.subsampling import SeparableSubsampling
from ....modules.transformer import angles
from ...onnx_writer import GraphWriter, Int8Matrix, Matrix, Value, scalar
from ..encoder import Encoder, RelativeAttention, StoredBatchNorm
from ..network import CtcNetwork, Joint, Predictor, Transducer
from . import sherpa

_MASKED = -1e4
_SWAP_HEADS = (0, 2, 1, 3)
_SWAP_LAST = (0, 2, 1)


def ctc_graph(network: CtcNetwork, is_int8: bool) -> GraphWriter:
    graph = GraphWriter()
    features = graph.input(sherpa.FEATURES, np.float32, 3)
    encoded = _Encoded(graph, network.encoder, features, is_int8)
    scores = graph("LogSoftmax", _linear(graph, network.output, encoded.rows))
    graph.output("logprobs", encoded.by_utterance(scores), 3)
    graph.output("encoded_lengths", encoded.lengths, 1, np.int64)
    return graph


def encoder_graph(network: Transducer, bin_conversion: np.ndarray, is_int8: bool) -> GraphWriter:
    graph = GraphWriter()
    given = graph.input(sherpa.FEATURES, np.float32, 3)
    change = graph("Sub", graph("MatMul", bin_conversion, given), given)
    share = graph.optional_input(sherpa.CONVERT_BINS, np.ones(1, np.float32))
    features = graph("Add", given, graph("Mul", share, change))
    encoded = _Encoded(graph, network.encoder, features, is_int8)
    audio = encoded.by_utterance(_linear(graph, network.projection, encoded.rows))
    graph.output("outputs", graph("Transpose", audio, perm=_SWAP_LAST), 3)
    graph.output("encoded_lengths", encoded.lengths, 1, np.int64)
    return graph


def decoder_graph(predictor: Predictor, order: np.ndarray) -> GraphWriter:
    """One step. `order` has our id of each of the graph's tokens."""
    graph = GraphWriter()
    tokens = graph("Squeeze", graph.input(sherpa.TOKENS, np.int32, 2), [1])
    counts = graph.input(sherpa.TOKEN_COUNTS, np.int32, 1)
    before = [graph.input(name, np.float32, 3) for name in (sherpa.HIDDEN, sherpa.CELLS)]
    x = graph("Gather", predictor.embedding.weight.numpy()[order], tokens)
    after = []
    for number, lstm in enumerate(predictor.lstms):
        hidden, cell = (graph("Gather", states, np.array(number)) for states in before)
        x, cell = _lstm_step(graph, lstm[0].cell, x, hidden, cell)
        after.append([graph("Unsqueeze", state, [0]) for state in (x, cell)])
    graph.output("outputs", graph("Unsqueeze", _linear(graph, predictor.output, x), [2]), 3)
    graph.output("prednet_lengths", counts, 1, np.int32)
    for name, layers in zip(before, zip(*after, strict=True), strict=True):
        graph.output(f"next_{name}", graph("Concat", *layers, axis=0), 3)
    return graph


def joiner_graph(joint: Joint, order: np.ndarray) -> GraphWriter:
    """The logits [batch, 1, 1, n] of the tokens in `order`, and then of the durations."""
    graph = GraphWriter()
    audio, text = (graph.input(name, np.float32, 3) for name in (sherpa.AUDIO, sherpa.TEXT))
    weight, bias = (tensor.numpy() for tensor in joint.weight_and_bias())
    columns = np.concatenate([order, np.arange(len(order), len(bias))])
    hidden = graph("Relu", graph("Flatten", graph("Add", audio, text)))
    logits = Matrix(graph, weight.T[columns]).times(hidden, [bias[columns]])
    graph.output("outputs", graph("Reshape", logits, [-1, 1, 1, len(columns)]), 4)
    return graph


def _lstm_step(
    graph: GraphWriter, layer: nn.LSTMCell, x: str, hidden: str, cell: str
) -> tuple[str, str]:
    weights = np.concatenate([layer.weight_ih.numpy(), layer.weight_hh.numpy()], axis=1)
    biases = layer.bias_ih.numpy() + layer.bias_hh.numpy()
    both = graph("Concat", x, hidden, axis=1)
    admit, keep, candidate, show = (
        Matrix(graph, weight).times(both, [bias])
        for weight, bias in zip(np.split(weights, 4), np.split(biases, 4), strict=True)
    )
    kept = _gated(graph, cell, keep)
    cell = graph("Add", kept, _gated(graph, graph("Tanh", candidate), admit))
    return _gated(graph, graph("Tanh", cell), show), cell


def _gated(graph: GraphWriter, x: str, gate: str) -> str:
    return graph("Mul", x, graph("Sigmoid", gate))


def _linear(
    graph: GraphWriter, layer: nn.Linear, x: str, matrix: type[Matrix | Int8Matrix] = Matrix
) -> str:
    bias = [] if layer.bias is None else [layer.bias.numpy()]
    return matrix(graph, layer.weight.numpy().T).times(x, bias)


class _Encoded:
    """Adds the encoder to a graph. Each method takes the live layer, for its weights.

    Only the blocks are in int8. They have nearly all of the weights.

    Attributes:
        rows: the output, [batch * frames, width].
        lengths: each utterance's number of frames.
    """

    def __init__(self, graph: GraphWriter, encoder: Encoder, features: str, is_int8: bool) -> None:
        self._graph = graph
        self._matrix = Int8Matrix if is_int8 else Matrix
        self.lengths = graph.input(sherpa.LENGTHS, np.int64, 1)
        planes = self._subsample(encoder.subsampling, features)
        self._batch = graph("Shape", planes, end=1)
        self._frames = graph("Shape", planes, start=2, end=3)
        is_real = self._real_frames(planes)
        self._mask = graph("Reshape", is_real, [-1, 1])
        bias = graph("Mul", graph("Sub", scalar(1), is_real), scalar(_MASKED))
        self._padding_bias = graph("Unsqueeze", bias, [1, 2])
        self._sinusoids = self._table_of_distances(encoder.subsampling.output.weight.shape[1])

        x = graph("Flatten", graph("Transpose", planes, perm=_SWAP_HEADS), axis=2)
        x = graph("Mul", _linear(graph, encoder.subsampling.output, x), scalar(encoder.scale))
        for block in encoder.blocks:
            x = self._block(block, x)
        self.rows = x

    def by_utterance(self, rows: str) -> str:
        """[batch * frames, n] -> [batch, frames, n], with zeros for the padding."""
        graph = self._graph
        shape = graph("Concat", self._batch, self._frames, [-1], axis=0)
        return graph("Reshape", graph("Mul", rows, self._mask), shape)

    def _real_frames(self, planes: str) -> str:
        """[batch, planes, frames, bins] -> [batch, frames]: 1 within `lengths`, and else 0."""
        graph = self._graph
        frames = graph("Gather", graph("Shape", planes), np.array(2))
        places = graph("Range", np.array(0), frames, np.array(1))
        is_real = graph("Less", places, graph("Unsqueeze", self.lengths, [1]))
        return graph("Cast", is_real, to=TensorProto.FLOAT)

    def _subsample(self, layer: SeparableSubsampling, features: str) -> str:
        """[batch, bins, frames] -> [batch, planes, fewer frames, fewer bins]."""
        graph = self._graph
        x = graph("Unsqueeze", graph("Transpose", features, perm=_SWAP_LAST), [1])
        x = graph("Relu", self._halve(layer.first, x))
        for depthwise, pointwise in zip(layer.depthwise, layer.pointwise, strict=True):
            weights = pointwise.weight.numpy(), pointwise.bias.numpy()
            x = graph("Relu", graph("Conv", self._halve(depthwise, x), *weights))
        return x

    def _halve(self, layer: nn.Conv2D, x: str) -> str:
        """A convolution of stride 2, which halves `lengths` too."""
        graph = self._graph
        x = graph("Mul", x, graph("Unsqueeze", self._real_frames(x), [1, 3]))
        self.lengths = graph("Div", graph("Add", self.lengths, [1]), [2])
        weights = layer.weight.numpy(), layer.bias.numpy()
        return graph("Conv", x, *weights, pads=(1, 1, 1, 1), strides=(2, 2), group=layer._groups)

    def _table_of_distances(self, width: int) -> str:
        """[2 * frames - 1, width], from the distance frames - 1 downwards."""
        graph = self._graph
        frames = graph("Cast", graph("Squeeze", self._frames), to=TensorProto.FLOAT)
        distances = graph(
            "Range", graph("Sub", frames, scalar(1)), graph("Neg", frames), scalar(-1)
        )
        rates = angles(paddle.ones([1]), width).numpy()
        table = graph("Mul", graph("Unsqueeze", distances, [1, 2]), rates.T)
        return graph("Flatten", graph("Concat", graph("Sin", table), graph("Cos", table), axis=2))

    def _block(self, block: ConformerBlock, x: str) -> str:
        graph = self._graph
        x = self._add_feed_forward(block.before, x)
        x = graph("Add", x, self._attention(block.attention, self._norm(block.attention_norm, x)))
        x = graph("Add", x, self._convolution(block.convolution, x))
        return self._norm(block.norm, self._add_feed_forward(block.after, x))

    def _linear(self, layer: nn.Linear, x: str) -> str:
        return _linear(self._graph, layer, x, self._matrix)

    def _norm(self, layer: nn.Layer, x: str) -> str:
        graph = self._graph
        if isinstance(layer, StoredBatchNorm):
            scale, shift = (tensor.numpy() for tensor in layer.scale_and_shift())
            return graph("Add", graph("Mul", x, scale), shift)
        return graph("LayerNormalization", x, layer.weight.numpy(), layer.bias.numpy())

    def _add_feed_forward(self, layers: nn.Layer, x: str) -> str:
        graph = self._graph
        norm, expand, _, contract, _ = layers.children()
        inner = self._linear(expand, self._norm(norm, x))
        change = self._linear(contract, _gated(graph, inner, inner))
        return graph("Add", x, graph("Mul", change, scalar(0.5)))

    def _convolution(self, layer: Convolution, x: str) -> str:
        graph = self._graph
        depthwise = layer.depthwise
        width, _, kernel = depthwise.weight.shape
        both = self._linear(layer.gate, self._norm(layer.norm, x))
        value, gate = (graph("Slice", both, [at], [at + width], [1]) for at in (0, width))
        x = graph("Transpose", self.by_utterance(_gated(graph, value, gate)), perm=_SWAP_LAST)
        weights = [tensor.numpy() for tensor in depthwise.parameters()]
        x = graph("Conv", x, *weights, pads=(kernel // 2, kernel // 2), group=width)
        x = graph("Flatten", graph("Transpose", x, perm=_SWAP_LAST), axis=2)
        x = self._norm(layer.inner_norm, x)
        return self._linear(layer.output, _gated(graph, x, x))

    def _attention(self, layer: RelativeAttention, x: str) -> str:
        graph = self._graph

        def by_head(rows: str, batch: Value, axes: tuple[int, ...]) -> str:
            shape = graph("Concat", batch, [-1, layer.heads, layer.size], axis=0)
            return graph("Transpose", graph("Reshape", rows, shape), perm=axes)

        def scores(offset: Tensor, keys: str, batch: Value) -> str:
            shifted = graph("Add", query, offset.numpy()[:, None])
            scaled = graph("Mul", shifted, scalar(layer.size**-0.5))
            return graph("MatMul", scaled, by_head(keys, batch, (0, 2, 3, 1)))

        query = by_head(self._linear(layer.query, x), self._batch, _SWAP_HEADS)
        value = by_head(self._linear(layer.value, x), self._batch, _SWAP_HEADS)
        by_content = scores(layer.content_bias, self._linear(layer.key, x), self._batch)
        distances = self._linear(layer.distance, self._sinusoids)
        by_distance = self._by_key(scores(layer.distance_bias, distances, [1]))
        weights = graph("Softmax", graph("Sum", by_content, by_distance, self._padding_bias))
        mixed = graph("Transpose", graph("MatMul", weights, value), perm=_SWAP_HEADS)
        return self._linear(layer.output, graph("Reshape", mixed, [-1, layer.heads * layer.size]))

    def _by_key(self, scores: str) -> str:
        """As `_by_key` of the live encoder."""
        graph = self._graph
        flat = graph("Reshape", graph("Pad", scores, [0, 0, 0, 0, 0, 0, 0, 1]), [0, 0, -1])
        flat = graph("Slice", flat, graph("Sub", self._frames, [1]), [-1], [2])
        rows = graph("Reshape", flat, graph("Concat", [0, 0], self._frames, [-1], axis=0))
        return graph("Slice", rows, [0], self._frames, [3])
