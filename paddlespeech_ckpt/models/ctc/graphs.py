"""The ONNX graphs of a CTC network: normalisation, the network, and log probabilities."""

import dataclasses
from collections.abc import Callable

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ...data.frontends.filterbank import FbankFrontend
from ...modules.masks import at_least, filled_up, zero_padding
from ...modules.spectra import constant
from ...tasks.graph import Graph
from . import sherpa
from .chunks import Chunking

Inputs = Callable[[int], dict[str, np.ndarray]]  # a model's `export_inputs`

_OUTPUTS = ("log_probs", "log_probs_lens")
_DEFAULTS = {sherpa.CONVERT_BINS: np.ones(1, np.float32)}


def filterbank_graph(network: nn.Layer, frontend: FbankFrontend, export_inputs: Inputs) -> Graph:
    """The graph for whole utterances of a network that takes filterbanks."""

    # paddle2onnx drops the lengths of a recurrent layer, which therefore must not see padding.
    is_recurrent = any(isinstance(x, nn.GRU | nn.LSTM | nn.SimpleRNN) for x in network.sublayers())

    def inputs(length: int) -> dict[str, np.ndarray]:
        features, lengths = (x[:1] if is_recurrent else x for x in export_inputs(length).values())
        return sherpa.whole_inputs(_denormalised(features, frontend), lengths)

    frames = 1000  # So many that the frames lost at the edges do not matter.
    with paddle.no_grad():
        logits, _ = network(*map(paddle.to_tensor, export_inputs(frames).values()))
    metadata = _metadata(frontend, logits.shape[2])
    metadata["subsampling_factor"] = round(frames / logits.shape[1])
    return Graph(_Filterbanks(network, frontend), inputs, _OUTPUTS, _DEFAULTS, metadata)


def streaming_graph(
    network: nn.Layer, frontend: FbankFrontend, chunking: Chunking, tokens: int, longest: float
) -> Graph:
    """The graph for one chunk. Its caller chooses the sizes of the chunk and of the cache.

    Positions stop growing after `longest` seconds, since sherpa-onnx may never reset them.
    """

    def inputs(length: int) -> dict[str, np.ndarray]:
        rng = np.random.default_rng(0)
        sizes = dataclasses.replace(chunking, chunk_size=length // 8, left_chunks=length % 5 + 1)
        features = rng.normal(size=(sizes.window, frontend.data.mel_bins))
        caches = [rng.normal(size=c.shape).astype(np.float32) for c in sizes.empty_caches()]
        return sherpa.chunk_inputs(_denormalised(features, frontend), length // 4, caches, sizes)

    last_offset = round(longest / (frontend.frame_seconds * chunking.subsampling))
    outputs = ("log_probs", "next_attn_cache", "next_conv_cache")
    metadata = _metadata(frontend, tokens) | sherpa.chunking_metadata(chunking)
    fewest_frames = sherpa.EXTRA_FRAMES + chunking.right_context + 1
    layer = _Chunk(network, frontend, last_offset, fewest_frames)
    return Graph(layer, inputs, outputs, _DEFAULTS, metadata)


def waveform_graph(network: nn.Layer, variance_floor: float | None, export_inputs: Inputs) -> Graph:
    """The graph of a network that takes samples. With a `variance_floor` it standardises them."""

    def inputs(length: int) -> dict[str, np.ndarray]:
        return dict(zip(("x", "x_lens"), export_inputs(length).values(), strict=True))

    return Graph(_Waveforms(network, variance_floor), inputs, _OUTPUTS)


def _metadata(frontend: FbankFrontend, tokens: int) -> dict[str, object]:
    return {"model_type": "wenet_ctc", "vocab_size": tokens, "feature_dim": frontend.data.mel_bins}


def _denormalised(features: np.ndarray, frontend: FbankFrontend) -> np.ndarray:
    return (features * frontend.statistics.deviation + frontend.statistics.mean).astype(np.float32)


class _Normalisation(nn.Layer):
    """From sherpa-onnx's features, or from ours, to those of the network."""

    def __init__(self, frontend: FbankFrontend) -> None:
        super().__init__()
        mean = np.broadcast_to(frontend.statistics.mean, frontend.data.mel_bins).copy()
        weight, bias = sherpa.bin_conversion(frontend.data.sample_rate, mean)
        constant(self, "bin_weight", weight)
        constant(self, "bin_bias", bias)
        constant(self, "mean", mean)
        constant(self, "deviation", frontend.statistics.deviation)

    def forward(self, x: Tensor, convert_bins: Tensor) -> Tensor:
        x = x[:, sherpa.EXTRA_FRAMES :]
        x = x + convert_bins * (paddle.matmul(x, self.bin_weight) + self.bin_bias - x)
        return (x - self.mean) / self.deviation


def _mean_over_time(x: Tensor, lengths: Tensor) -> Tensor:
    """[batch, frames, width] -> [batch, 1, width], without the padding."""
    totals = zero_padding(x, lengths).sum(1, keepdim=True)
    return totals / at_least(lengths, 1).astype(x.dtype).unsqueeze([1, 2])


class _Filterbanks(nn.Layer):
    def __init__(self, network: nn.Layer, frontend: FbankFrontend) -> None:
        super().__init__()
        self.network = network
        self.normalisation = _Normalisation(frontend)
        self._subtracts_mean = frontend.data.subtract_mean

    def forward(self, x: Tensor, x_lens: Tensor, convert_bins: Tensor) -> tuple[Tensor, Tensor]:
        x = self.normalisation(filled_up(x, sherpa.EXTRA_FRAMES + 1), convert_bins)
        lengths = x_lens - sherpa.EXTRA_FRAMES
        if self._subtracts_mean:
            x = x - _mean_over_time(x, lengths)
        logits, lengths = self.network(zero_padding(x, lengths), at_least(lengths, 1))
        return F.log_softmax(logits), lengths


class _Chunk(nn.Layer):
    def __init__(
        self, network: nn.Layer, frontend: FbankFrontend, last_offset: int, fewest_frames: int
    ) -> None:
        super().__init__()
        self.network = network
        self.normalisation = _Normalisation(frontend)
        self._last_offset = last_offset
        self._fewest_frames = fewest_frames

    def forward(
        self,
        x: Tensor,
        offset: Tensor,
        required_cache_size: Tensor,
        attn_cache: Tensor,
        conv_cache: Tensor,
        attn_mask: Tensor,  # The network derives it from the offset.
        convert_bins: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        x = self.normalisation(filled_up(x, self._fewest_frames), convert_bins)
        offset = offset - required_cache_size
        offset = paddle.minimum(offset, paddle.full([1], self._last_offset, "int64"))
        logits, attn_cache, conv_cache = self.network.forward_chunk(
            x, offset, attn_cache, conv_cache
        )
        return F.log_softmax(logits), attn_cache, conv_cache


class _Waveforms(nn.Layer):
    def __init__(self, network: nn.Layer, variance_floor: float | None) -> None:
        super().__init__()
        self.network = network
        self._variance_floor = variance_floor

    def forward(self, x: Tensor, x_lens: Tensor) -> tuple[Tensor, Tensor]:
        if self._variance_floor is not None:
            centred = x.unsqueeze(2) - _mean_over_time(x.unsqueeze(2), x_lens)
            variance = _mean_over_time(centred * centred, x_lens)
            floor = paddle.full([1], self._variance_floor)  # paddle2onnx drops so small a scalar.
            x = zero_padding(centred / (variance + floor).sqrt(), x_lens).squeeze(2)
        logits, lengths = self.network(x, x_lens)
        # The live network skips the padding, so only zeros there can agree with it.
        return zero_padding(F.log_softmax(logits), lengths), lengths
