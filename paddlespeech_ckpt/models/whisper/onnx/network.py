"""Whisper's encoder and decoder in ONNX's operators. `sherpa.py` describes their inputs.

A trace would have neither fused attention nor a cache that grows, and could not exceed 2 GB.
Between the layers, all tokens or positions are the rows of one matrix.
"""

from collections.abc import Sequence

import numpy as np
from onnx import TensorProto
from paddle import nn

from ....modules.transformer import Attention
from ...onnx_writer import RUNTIME_DOMAIN, GraphWriter, Int8Matrix, Matrix, scalar
from ..architecture import WINDOW_FRAMES
from ..frontend import DIGITAL_SILENCE, DYNAMIC_RANGE
from ..network import Block, DecoderBlock, Encoder, TextDecoder, Whisper
from . import sherpa

_MASKED = -1e4
_SWAP_HEADS = (0, 2, 1, 3)


class _Layers:
    """What both halves are made of. Each method takes the live layer, for its weights."""

    def __init__(self, is_int8: bool) -> None:
        self.graph = GraphWriter()
        self._matrix = Int8Matrix if is_int8 else Matrix

    def _linear(self, layer: nn.Linear, x: str, scale: float = 1) -> str:
        bias = [] if layer.bias is None else [layer.bias.numpy() * scale]
        return self._matrix(self.graph, layer.weight.numpy().T * scale).times(x, bias)

    def _norm(self, layer: nn.LayerNorm, x: str) -> str:
        return self.graph("LayerNormalization", x, layer.weight.numpy(), layer.bias.numpy())

    def _gelu(self, x: str) -> str:
        return self.graph("Gelu", x, domain=RUNTIME_DOMAIN)

    def _add_feed_forward(self, block: Block, x: str) -> str:
        expanded = self._linear(block.expand, self._norm(block.feed_forward_norm, x))
        return self.graph("Add", x, self._linear(block.contract, self._gelu(expanded)))


class EncoderGraph(_Layers):
    """From one clip to the keys and values that each layer of the decoder attends to.

    `margin` is the default number of silent frames after the clip.
    """

    def __init__(self, network: Whisper, margin: int, is_int8: bool) -> None:
        super().__init__(is_int8)
        graph = self.graph
        mel = graph.input(sherpa.MEL, np.float32, 3)
        window = self._window(mel, graph.optional_input(sherpa.MARGIN, np.array([margin])))
        x = self._embed(network.encoder, window)
        for block in network.encoder.blocks:
            x = self._add_feed_forward(block, self._add_attention(block, x))
        audio = self._norm(network.encoder.norm, x)
        keys = []
        values = []
        for block in network.decoder.blocks:
            layer = block.cross_attention
            by_head = [1, 1, -1, layer.heads, layer.size]
            key = graph("Reshape", self._linear(layer.key, audio), by_head)
            value = graph("Reshape", self._linear(layer.value, audio), by_head)
            keys.append(graph("Transpose", key, perm=(0, 1, 3, 4, 2)))
            values.append(graph("Transpose", value, perm=(0, 1, 3, 2, 4)))
        graph.output(sherpa.AUDIO_KEYS, graph("Concat", *keys, axis=0), 5)
        graph.output(sherpa.AUDIO_VALUES, graph("Concat", *values, axis=0), 5)

    def _window(self, mel: str, margin: str) -> str:
        """As `to_window`. The zeros that sherpa-onnx appends would be a loud noise to the model."""
        graph = self.graph
        mel = graph("Pad", mel, [0, 0, 0, 0, 0, 1])  # so that even an empty clip has a maximum
        peaks = graph("ReduceMax", graph("Abs", mel), axes=(0, 1), keepdims=0)
        is_real = graph("Cast", graph("Greater", peaks, scalar(0)), to=TensorProto.INT64)
        counts = graph("CumSum", graph("Max", is_real, [1]), np.array(0))
        frames = graph("ReduceMax", graph("Mul", counts, is_real))
        even = graph("Add", frames, graph("Mod", frames, [2]))
        length = graph("Min", graph("Add", even, margin), [WINDOW_FRAMES])
        below_peak = graph("Sub", graph("ReduceMax", mel, keepdims=0), scalar(DYNAMIC_RANGE))
        silence = graph("Max", below_peak, scalar(DIGITAL_SILENCE))
        clip = graph("Slice", mel, [0], frames, [2])
        pads = graph("Concat", [0, 0, 0, 0, 0], graph("Sub", length, frames), axis=0)
        return graph("Pad", clip, pads, silence)

    def _embed(self, encoder: Encoder, x: str) -> str:
        graph = self.graph
        for layer in (encoder.conv1, encoder.conv2):
            assert layer.bias is not None
            weights = layer.weight.numpy(), layer.bias.numpy()
            x = self._gelu(graph("Conv", x, *weights, pads=(1, 1), strides=(layer.stride,)))
        x = graph("Transpose", graph("Squeeze", x, [0]))
        positions = graph("Slice", encoder.positions.numpy(), [0], graph("Shape", x, end=1))
        return graph("Add", x, positions)

    def _add_attention(self, block: Block, x: str) -> str:
        graph = self.graph
        layer = block.attention
        normal = self._norm(block.attention_norm, x)
        projected = [
            graph("Unsqueeze", self._linear(projection, normal), [0])
            for projection in (layer.query, layer.key, layer.value)
        ]
        mixed = graph(
            "MultiHeadAttention", *projected, domain=RUNTIME_DOMAIN, num_heads=layer.heads
        )
        return graph("Add", x, self._linear(layer.output, graph("Squeeze", mixed, [0])))


class DecoderGraph(_Layers):
    """Reads further tokens, and gives the logits of the next one, the cache, and the alignment.

    Args:
        decoder: the live one.
        alignment_heads: each as (layer, head), in their order.
        suppressed: the tokens that the default `LOGIT_BIAS` rules out.
        is_int8: whether the matrices have 8 bits.
    """

    def __init__(
        self,
        decoder: TextDecoder,
        alignment_heads: Sequence[tuple[int, int]],
        suppressed: Sequence[int],
        is_int8: bool,
    ) -> None:
        super().__init__(is_int8)
        graph = self.graph
        self._heads = decoder.blocks[0].attention.heads
        self._size = decoder.blocks[0].attention.size
        self._width = self._heads * self._size
        self._declare_inputs(decoder.embedding.shape[0], suppressed)
        self._hypotheses = graph("Shape", sherpa.TOKENS, end=1)
        length = graph("Add", sherpa.OFFSET, graph("Shape", sherpa.TOKENS, start=1))
        places = graph("Range", np.array(0), graph("Squeeze", length), np.array(1))
        new_places = graph("Slice", places, sherpa.OFFSET, length)
        is_future = graph("Greater", places, graph("Unsqueeze", new_places, [1]))
        self._text_bias = graph("Where", is_future, scalar(_MASKED), scalar(0))
        self._caches: dict[str, list[str]] = {sherpa.TEXT_KEYS: [], sherpa.TEXT_VALUES: []}

        embedding = self._matrix(graph, decoder.embedding.numpy())
        by_hypothesis = self._shape(self._hypotheses, -1, self._width)
        x = graph("Reshape", embedding.rows(graph("Reshape", sherpa.TOKENS, [-1])), by_hypothesis)
        x = graph("Add", x, graph("Slice", decoder.positions.numpy(), sherpa.OFFSET, length))
        x = graph("Flatten", x, axis=2)
        alignment = []
        for number, block in enumerate(decoder.blocks):
            x = self._add_self_attention(block, number, x)
            x, weights = self._add_cross_attention(block, number, x)
            x = self._add_feed_forward(block, x)
            if heads := [head for layer, head in alignment_heads if layer == number]:
                alignment.append(graph("Gather", weights, heads, axis=1))
        last = graph("Gather", graph("Reshape", x, by_hypothesis), np.array(-1), axis=1)
        logits = graph("Add", embedding.times(self._norm(decoder.norm, last)), sherpa.LOGIT_BIAS)
        graph.output("logits", graph("Unsqueeze", logits, [1]), 3)
        for name, layers in self._caches.items():
            graph.output(name.replace("in_", "out_"), graph("Concat", *layers, axis=0), 4)
        graph.output("cross_attention_weights", graph("Concat", *alignment, axis=1), 4)

    def _declare_inputs(self, vocabulary: int, suppressed: Sequence[int]) -> None:
        graph = self.graph
        graph.input(sherpa.TOKENS, np.int64, 2)
        graph.input(sherpa.TEXT_KEYS, np.float32, 4)
        graph.input(sherpa.TEXT_VALUES, np.float32, 4)
        graph.input(sherpa.AUDIO_KEYS, np.float32, 5)
        graph.input(sherpa.AUDIO_VALUES, np.float32, 5)
        graph.input(sherpa.OFFSET, np.int64, 1)
        graph.optional_input(sherpa.AUDIO_BIAS, np.zeros((1, 1, 1, 1), np.float32))
        logit_bias = np.zeros(vocabulary, np.float32)
        logit_bias[list(suppressed)] = _MASKED
        graph.optional_input(sherpa.LOGIT_BIAS, logit_bias)
        graph.optional_input(sherpa.IS_BY_LAYER, np.array([False]))

    def _shape(self, *sizes: str | int) -> str:
        parts = [size if isinstance(size, str) else [size] for size in sizes]
        return self.graph("Concat", *parts, axis=0)

    def _by_head(self, x: str, groups: str) -> str:
        """[groups * n, width] -> [groups, heads, n, size]."""
        split = self.graph("Reshape", x, self._shape(groups, -1, self._heads, self._size))
        return self.graph("Transpose", split, perm=_SWAP_HEADS)

    def _add_mixed(self, layer: Attention, x: str, mixed: str) -> str:
        graph = self.graph
        rows = graph("Reshape", graph("Transpose", mixed, perm=_SWAP_HEADS), [-1, self._width])
        return graph("Add", x, self._linear(layer.output, rows))

    def _add_self_attention(self, block: DecoderBlock, number: int, x: str) -> str:
        graph = self.graph
        layer = block.attention
        normal = self._norm(block.attention_norm, x)
        queries = self._linear(layer.query, normal, scale=self._size**-0.5)
        keys = self._extend_cache(sherpa.TEXT_KEYS, number, self._linear(layer.key, normal))
        values = self._extend_cache(sherpa.TEXT_VALUES, number, self._linear(layer.value, normal))
        by_head = self._by_head(queries, self._hypotheses)
        scores = graph("FusedMatMul", by_head, keys, domain=RUNTIME_DOMAIN, transB=1)
        weights = graph("Softmax", graph("Add", scores, self._text_bias))
        return self._add_mixed(layer, x, graph("MatMul", weights, values))

    def _extend_cache(self, stack: str, number: int, new: str) -> str:
        """A layer's keys or values [hypotheses, heads, tokens, size], with the `new` ones.

        sherpa-onnx begins with zeros of another shape. The offset is then 0, so none is read.
        """
        graph = self.graph
        ends = self._shape(number + 1, graph("Mul", sherpa.OFFSET, [self._heads]))
        stored = graph("Slice", stack, [number, 0], ends, [0, 2])
        shape = self._shape(self._hypotheses, self._heads, sherpa.OFFSET, self._size)
        earlier = graph("Reshape", stored, shape, allowzero=1)
        whole = graph("Concat", earlier, self._by_head(new, self._hypotheses), axis=2)
        as_stored = graph("Reshape", whole, self._shape(1, self._hypotheses, -1, self._size))
        self._caches[stack].append(as_stored)
        return whole

    def _add_cross_attention(self, block: DecoderBlock, number: int, x: str) -> tuple[str, str]:
        """Also returns the weights. A window's hypotheses ask together."""
        graph = self.graph
        layer = block.cross_attention
        normal = self._norm(block.cross_attention_norm, x)
        queries = self._linear(layer.query, normal, scale=self._size**-0.5)
        by_window = self._by_head(queries, graph("Shape", sherpa.AUDIO_BIAS, end=1))
        scores = self._times_audio(by_window, sherpa.AUDIO_KEYS, number)
        weights = graph("Softmax", graph("Add", scores, sherpa.AUDIO_BIAS))
        mixed = self._times_audio(weights, sherpa.AUDIO_VALUES, number)
        return self._add_mixed(layer, x, mixed), weights

    def _times_audio(self, x: str, stack: str, number: int) -> str:
        graph = self.graph
        own = graph.optional_input(sherpa.of_layer(stack, number), np.zeros((1,) * 4, np.float32))
        with graph.branch() as by_layer:
            graph("MatMul", x, own)
        with graph.branch() as stacked:
            graph("MatMul", x, graph("Gather", stack, np.array(number)))
        return graph.choose(sherpa.IS_BY_LAYER, by_layer, stacked)
