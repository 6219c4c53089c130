"""The graphs of an export, each with the live computation that it has to agree with."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ....modules.masks import zero_padding
from ....tasks.graph import DECODER_GRAPH, ENCODER_GRAPH, JOINER_GRAPH, MAIN_GRAPH, Graph
from ....tokenizers.table import Tokenizer
from ..frontend import NemoLogMel
from ..network import CtcNetwork, Joint, Predictor, Transducer
from ..settings import Shape
from . import sherpa


def ctc_graphs(network: CtcNetwork, shape: Shape, tokenizer: Tokenizer) -> dict[str, Graph]:
    def write(path: Path, metadata: Mapping[str, object], is_int8: bool) -> None:
        from .network import ctc_graph  # It needs the extra [onnx].

        ctc_graph(network, is_int8).save(path, metadata)

    def inputs(length: int) -> dict[str, np.ndarray]:
        return _made_up_features(shape, length)

    metadata = sherpa.metadata(shape, len(tokenizer))
    return {MAIN_GRAPH: Graph(_LiveCtc(network), inputs, metadata=metadata, write=write)}


def transducer_graphs(
    network: Transducer, shape: Shape, tokenizer: Tokenizer, mel: NemoLogMel
) -> dict[str, Graph]:
    order = sherpa.token_order(tokenizer)
    return {
        ENCODER_GRAPH: _encoder_graph(network, shape, len(tokenizer), mel),
        DECODER_GRAPH: _decoder_graph(network.predictor, shape, order),
        JOINER_GRAPH: _joiner_graph(network.joint, shape, order),
    }


def _made_up_features(shape: Shape, length: int) -> dict[str, np.ndarray]:
    """An odd length gives two utterances, the second with padding."""
    count = length % 2 + 1
    features = np.random.default_rng(0).standard_normal((count, length, shape.bins), "f")
    return sherpa.encoder_inputs(features, length // np.arange(1, count + 1))


def _encoder_graph(network: Transducer, shape: Shape, tokens: int, mel: NemoLogMel) -> Graph:
    def inputs(length: int) -> dict[str, np.ndarray]:
        return _made_up_features(shape, length) | {sherpa.CONVERT_BINS: np.zeros(1, np.float32)}

    def write(path: Path, metadata: Mapping[str, object], is_int8: bool) -> None:
        from .network import encoder_graph

        encoder_graph(network, sherpa.bin_conversion(mel), is_int8).save(path, metadata)

    metadata = sherpa.metadata(shape, tokens)
    return Graph(_LiveEncoder(network), inputs, metadata=metadata, write=write)


def _decoder_graph(predictor: Predictor, shape: Shape, order: np.ndarray) -> Graph:
    def inputs(rows: int) -> dict[str, np.ndarray]:
        rng = np.random.default_rng(0)
        states = (shape.predictor_layers, rows, shape.predictor_width)
        return {
            sherpa.TOKENS: rng.integers(len(order), size=(rows, 1), dtype=np.int32),
            sherpa.TOKEN_COUNTS: np.ones(rows, np.int32),
            sherpa.HIDDEN: rng.standard_normal(states, "f"),
            sherpa.CELLS: rng.standard_normal(states, "f"),
        }

    def write(path: Path, metadata: Mapping[str, object], is_int8: bool) -> None:
        from .network import decoder_graph

        decoder_graph(predictor, order).save(path, metadata)

    return Graph(_LiveDecoder(predictor, order), inputs, write=write, has_int8=False)


def _joiner_graph(joint: Joint, shape: Shape, order: np.ndarray) -> Graph:
    def inputs(rows: int) -> dict[str, np.ndarray]:
        size = (2, rows, shape.predictor_width, 1)
        audio, text = np.random.default_rng(0).standard_normal(size, "f")
        return {sherpa.AUDIO: audio, sherpa.TEXT: text}

    def write(path: Path, metadata: Mapping[str, object], is_int8: bool) -> None:
        from .network import joiner_graph

        joiner_graph(joint, order).save(path, metadata)

    metadata = {"durations": shape.durations}
    return Graph(_LiveJoiner(joint, order), inputs, metadata=metadata, write=write, has_int8=False)


def _swap_last(x: Tensor) -> Tensor:
    return x.transpose([0, 2, 1])


class _LiveCtc(nn.Layer):
    def __init__(self, network: CtcNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        logits, lengths = self.network(_swap_last(features), lengths)
        return zero_padding(F.log_softmax(logits), lengths), lengths


class _LiveEncoder(nn.Layer):
    def __init__(self, network: Transducer) -> None:
        super().__init__()
        self.network = network

    def forward(self, features: Tensor, lengths: Tensor, _: Tensor) -> tuple[Tensor, Tensor]:
        audio, lengths = self.network(_swap_last(features), lengths)
        return _swap_last(zero_padding(audio, lengths)), lengths


class _LiveDecoder(nn.Layer):
    def __init__(self, predictor: Predictor, order: np.ndarray) -> None:
        super().__init__()
        self.predictor = predictor
        self._order = order

    def forward(
        self, tokens: Tensor, counts: Tensor, hidden: Tensor, cells: Tensor
    ) -> tuple[Tensor, ...]:
        ours = paddle.to_tensor(self._order[tokens.numpy()[:, 0]])
        text, hidden, cells = self.predictor.step(ours, hidden, cells)
        return text.unsqueeze(2), counts, hidden, cells


class _LiveJoiner(nn.Layer):
    def __init__(self, joint: Joint, order: np.ndarray) -> None:
        super().__init__()
        self.joint = joint
        self._order = order

    def forward(self, audio: Tensor, text: Tensor) -> Tensor:
        logits = self.joint(audio.squeeze(2), text.squeeze(2)).numpy()
        logits[:, : len(self._order)] = logits[:, self._order]
        return paddle.to_tensor(logits[:, None, None])
