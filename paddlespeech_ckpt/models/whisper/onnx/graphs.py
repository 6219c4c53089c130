"""The two graphs of an export, each with the live computation that it has to agree with."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import paddle
from paddle import Tensor, nn

from ....tasks.graph import DECODER_GRAPH, ENCODER_GRAPH, Graph
from ..architecture import WINDOW_FRAMES, Architecture
from ..attention import Cache, LayerCache
from ..decoding import WhisperDecoder, alignment_heads
from ..frontend import MARGIN_FRAMES, to_window
from ..network import Whisper
from . import sherpa

_SHERPA_ZEROS = 1000  # frames, after each clip


def graphs_of(
    network: Whisper, shape: Architecture, decoder: WhisperDecoder, is_untuned: bool
) -> dict[str, Graph]:
    """The graphs by file name. Their defaults make sherpa-onnx decode as `decoder` does."""
    return {
        ENCODER_GRAPH: _encoder_graph(network, shape, decoder, is_untuned),
        DECODER_GRAPH: _decoder_graph(network, shape, decoder),
    }


def _encoder_graph(
    network: Whisper, shape: Architecture, decoder: WhisperDecoder, is_untuned: bool
) -> Graph:
    def inputs(length: int) -> dict[str, np.ndarray]:
        clip = np.random.default_rng(0).uniform(-1, 1, (1, shape.num_mel_bins, length))
        mel = np.pad(clip, ((0, 0), (0, 0), (0, _SHERPA_ZEROS))).astype(np.float32)
        return {sherpa.MEL: mel, sherpa.MARGIN: np.array([MARGIN_FRAMES])}

    def write(path: Path, metadata: Mapping[str, object], is_int8: bool) -> None:
        from .network import EncoderGraph  # It needs the extra [onnx].

        margin = WINDOW_FRAMES if decoder.is_full_window else MARGIN_FRAMES
        EncoderGraph(network, margin, is_int8).graph.save(path, metadata)

    metadata = sherpa.encoder_metadata(shape, decoder.languages)
    metadata["n_alignment_heads"] = len(alignment_heads(decoder.tokenizer, shape))
    metadata[sherpa.IS_UNTUNED] = int(is_untuned)
    return Graph(_LiveEncoder(network), inputs, metadata=metadata, write=write)


def _decoder_graph(network: Whisper, shape: Architecture, decoder: WhisperDecoder) -> Graph:
    end = decoder.tokenizer.end
    layers = shape.decoder_layers
    heads = shape.decoder_attention_heads
    size = shape.d_model // heads
    aligned = alignment_heads(decoder.tokenizer, shape)

    def inputs(length: int) -> dict[str, np.ndarray]:
        """An odd length gives a prompt, and an even one a later step of a beam."""
        rng = np.random.default_rng(0)
        hypotheses, count, offset = (1, 4, 0) if length % 2 else (2, 1, length // 4)
        text = (layers, hypotheses, heads * offset, size)
        return {
            sherpa.TOKENS: rng.integers(end, size=(hypotheses, count)),
            sherpa.TEXT_KEYS: rng.standard_normal(text, "f"),
            sherpa.TEXT_VALUES: rng.standard_normal(text, "f"),
            sherpa.AUDIO_KEYS: rng.standard_normal((layers, 1, heads, size, length), "f"),
            sherpa.AUDIO_VALUES: rng.standard_normal((layers, 1, heads, length, size), "f"),
            sherpa.OFFSET: np.array([offset]),
            sherpa.LOGIT_BIAS: np.zeros(1, np.float32),
        }

    def write(path: Path, metadata: Mapping[str, object], is_int8: bool) -> None:
        from .network import DecoderGraph

        # sherpa-onnx needs the special tokens for languages and timestamps, and spells none.
        suppressed = [token for token in decoder.rules.suppressed if token < end]
        DecoderGraph(network.decoder, aligned, suppressed, is_int8).graph.save(path, metadata)

    return Graph(_LiveDecoder(network, aligned), inputs, write=write)


class _LiveEncoder(nn.Layer):
    def __init__(self, network: Whisper) -> None:
        super().__init__()
        self.network = network

    def forward(self, mel: Tensor, margin: Tensor) -> tuple[Tensor, Tensor]:
        window = to_window(mel.numpy()[0].T[:-_SHERPA_ZEROS], is_full=False)
        audio, _ = self.network.encoder(paddle.to_tensor(window[None]), None)
        blocks = self.network.decoder.blocks
        keys, values = zip(*(b.cross_attention.keys_and_values(audio) for b in blocks), strict=True)
        return paddle.stack(keys).transpose([0, 1, 2, 4, 3]), paddle.stack(values)


class _LiveDecoder(nn.Layer):
    def __init__(self, network: Whisper, aligned: Sequence[tuple[int, int]]) -> None:
        super().__init__()
        self.decoder = network.decoder
        self._aligned = aligned

    def forward(
        self,
        tokens: Tensor,
        text_keys: Tensor,
        text_values: Tensor,
        audio_keys: Tensor,
        audio_values: Tensor,
        offset: Tensor,
        logit_bias: Tensor,
    ) -> tuple[Tensor, ...]:
        layers, _, heads, size, _ = audio_keys.shape
        by_head = [tokens.shape[0], heads, -1, size]
        cache = Cache(None)
        for n in range(layers):
            layer = LayerCache((audio_keys[n].transpose([0, 1, 3, 2]), audio_values[n]))
            if offset.item():
                layer.text = text_keys[n].reshape(by_head), text_values[n].reshape(by_head)
            cache.layers.append(layer)
        logits = self.decoder.logits(self.decoder.step(tokens, cache)[:, -1:])
        keys, values = zip(*(layer.text for layer in cache.layers), strict=True)
        weights = nn.functional.softmax(cache.audio_scores(self._aligned))
        return logits, paddle.stack(keys).flatten(2, 3), paddle.stack(values).flatten(2, 3), weights
