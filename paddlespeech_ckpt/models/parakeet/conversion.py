"""Renames and transposes tensors between our networks and those of Parakeet in transformers."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ...checkpoint.lazy_array import LazyArray
from ..transducer.settings import Shape

Weights = dict[str, Any]

_HEAD = "joint.head"
_NORMS = {
    "before.0": "norm_feed_forward1",
    "after.0": "norm_feed_forward2",
    "attention_norm": "norm_self_att",
    "convolution.norm": "norm_conv",
    "convolution.inner_norm": "conv.norm",
    "norm": "norm_out",
}
_LINEARS = {
    "before.1": "feed_forward1.linear1",
    "before.3": "feed_forward1.linear2",
    "after.1": "feed_forward2.linear1",
    "after.3": "feed_forward2.linear2",
    "attention.query": "self_attn.q_proj",
    "attention.key": "self_attn.k_proj",
    "attention.value": "self_attn.v_proj",
    "attention.output": "self_attn.o_proj",
}
_POINTWISE = {
    "convolution.gate": "conv.pointwise_conv1",
    "convolution.output": "conv.pointwise_conv2",
}
_UNCHANGED = {
    "attention.content_bias": "self_attn.bias_u",
    "attention.distance_bias": "self_attn.bias_v",
    "convolution.inner_norm.mean": "conv.norm.running_mean",
    "convolution.inner_norm.variance": "conv.norm.running_var",
}


class Pair(NamedTuple):
    ours: str
    theirs: str
    form: str = "same"  # or "linear", which is transposed; or "pointwise", which also has an axis


def _layer(ours: str, theirs: str, form: str = "same", has_bias: bool = True) -> Iterator[Pair]:
    yield Pair(f"{ours}.weight", f"{theirs}.weight", form)
    if has_bias:
        yield Pair(f"{ours}.bias", f"{theirs}.bias")


def _block(shape: Shape) -> Iterator[Pair]:
    for ours, theirs in _NORMS.items():
        yield from _layer(ours, theirs)
    for ours, theirs in _LINEARS.items():
        yield from _layer(ours, theirs, "linear", shape.has_bias)
    for ours, theirs in _POINTWISE.items():
        yield from _layer(ours, theirs, "pointwise", shape.has_convolution_bias)
    depthwise = "convolution.depthwise", "conv.depthwise_conv"
    yield from _layer(*depthwise, has_bias=shape.has_convolution_bias)
    yield from _layer("attention.distance", "self_attn.relative_k_proj", "linear", has_bias=False)
    yield from (Pair(ours, theirs) for ours, theirs in _UNCHANGED.items())


def pairs(shape: Shape) -> Iterator[Pair]:
    """All tensors but the joint network's, which we keep apart for tokens and durations."""
    front = "encoder.subsampling"
    yield from _layer(f"{front}.first", f"{front}.layers.0")
    for n in range(2):
        yield from _layer(f"{front}.depthwise.{n}", f"{front}.layers.{3 * n + 2}")
        yield from _layer(f"{front}.pointwise.{n}", f"{front}.layers.{3 * n + 3}")
    yield from _layer(f"{front}.output", f"{front}.linear", "linear")
    for n in range(shape.layers):
        for ours, theirs, form in _block(shape):
            yield Pair(f"encoder.blocks.{n}.{ours}", f"encoder.layers.{n}.{theirs}", form)
    if shape.head == "ctc":
        yield from _layer("output", "ctc_head", "pointwise")
        return
    yield from _layer("projection", "encoder_projector", "linear")
    yield from _layer("predictor.output", "decoder.decoder_projector", "linear")
    yield from _layer("predictor.embedding", "decoder.embedding", has_bias=False)
    for n in range(shape.predictor_layers):
        for part in ("weight_ih", "weight_hh", "bias_ih", "bias_hh"):
            for ours in (f"{part}_l0", f"0.cell.{part}"):  # Paddle lists each under two names.
                yield Pair(f"predictor.lstms.{n}.{ours}", f"decoder.lstm.{part}_l{n}")


def _reshaped(array: Any, shape: tuple[int, ...]) -> LazyArray:
    return LazyArray(shape, array.dtype, lambda: np.asarray(array).reshape(shape))


def from_transformers(shape: Shape, foreign: Mapping[str, Any]) -> Weights:
    """Our network's tensors. A missing one raises `KeyError`."""
    weights = {}
    for ours, theirs, form in pairs(shape):
        array = foreign[theirs]
        if form == "pointwise":
            array = _reshaped(array, tuple(array.shape[:2]))
        weights[ours] = array if form == "same" else array.T
    if shape.head != "ctc":
        for part in ("weight", "bias"):
            rows = np.asarray(foreign[f"{_HEAD}.{part}"])
            tokens = len(rows) - shape.durations
            weights[f"joint.{part}"] = rows[:tokens].T
            if shape.durations:
                weights[f"joint.duration_{part}"] = rows[tokens:].T
    return weights


def to_transformers(shape: Shape, weights: Mapping[str, Any]) -> Weights:
    """The tensors of a `ParakeetForCTC`, `ParakeetForRNNT` or `ParakeetForTDT`."""
    foreign = {}
    for ours, theirs, form in pairs(shape):
        array = weights[ours] if form == "same" else weights[ours].T
        foreign[theirs] = _reshaped(array, (*array.shape, 1)) if form == "pointwise" else array
    for n in range(shape.layers):
        foreign[f"encoder.layers.{n}.conv.norm.num_batches_tracked"] = np.zeros((), np.int64)
    if shape.head != "ctc":
        for part in ("weight", "bias"):
            names = [part, f"duration_{part}"] if shape.durations else [part]
            rows = [np.asarray(weights[f"joint.{name}"]).T for name in names]
            foreign[f"{_HEAD}.{part}"] = np.concatenate(rows)
    return foreign
