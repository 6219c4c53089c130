"""Renames and transposes tensors between this network and `Wav2Vec2ForCTC` in transformers."""

from collections.abc import Iterator, Mapping

import numpy as np

from .architecture import Architecture

Weights = dict[str, np.ndarray]

_BODY = "wav2vec2."  # A model that was saved without any head lacks this prefix.
_MASK = "embedding.mask"
_THEIR_MASK = "masked_spec_embed"
_POSITIONS = "embedding.positions"
_THEIR_POSITIONS = "encoder.pos_conv_embed.conv"
# PyTorch's names for the length and the direction of a normalised weight: the old, and the new.
_WEIGHT_NORM = ("weight_g", "weight_v")
_PARAMETRIZED = ("parametrizations.weight.original0", "parametrizations.weight.original1")
_IN_BLOCK = {
    "attention.query": "attention.q_proj",
    "attention.key": "attention.k_proj",
    "attention.value": "attention.v_proj",
    "attention.output": "attention.out_proj",
    "attention_norm": "layer_norm",
    "expand": "feed_forward.intermediate_dense",
    "contract": "feed_forward.output_dense",
    "feed_forward_norm": "final_layer_norm",
}


def _names(shape: Architecture) -> Iterator[tuple[str, str]]:
    """(ours, theirs) for each tensor of the body that only has its axes in reverse order."""
    for n in range(len(shape.conv_dim)):
        ours = f"feature_encoder.layers.{n}"
        theirs = f"feature_extractor.conv_layers.{n}"
        yield from _layer(ours, f"{theirs}.conv", shape.conv_bias)
        if shape.feat_extract_norm == "layer" or n == 0:
            yield from _layer(f"{ours}.norm", f"{theirs}.layer_norm")
    yield from _layer("embedding.input_norm", "feature_projection.layer_norm")
    yield from _layer("embedding.projection", "feature_projection.projection")
    norm = "final_norm" if shape.do_stable_layer_norm else "embedding.norm"
    yield from _layer(norm, "encoder.layer_norm")
    for n in range(shape.num_hidden_layers):
        for ours, theirs in _IN_BLOCK.items():
            yield from _layer(f"blocks.{n}.{ours}", f"encoder.layers.{n}.{theirs}")
    yield f"{_POSITIONS}.bias", f"{_THEIR_POSITIONS}.bias"


def _layer(ours: str, theirs: str, has_bias: bool = True) -> Iterator[tuple[str, str]]:
    for part in ("weight", "bias") if has_bias else ("weight",):
        yield f"{ours}.{part}", f"{theirs}.{part}"


def _norm_of_each_tap(weight: np.ndarray) -> np.ndarray:
    squares = np.square(weight).sum(axis=(0, 1), keepdims=True, dtype=np.float64)
    return np.sqrt(squares).astype(weight.dtype)


def body_from_transformers(shape: Architecture, foreign: Mapping[str, np.ndarray]) -> Weights:
    """All of the network's tensors but the output layer's. A missing one raises `KeyError`.

    What only pre-training needs, such as the quantizer, is left behind.
    """
    body = {name.removeprefix(_BODY): array for name, array in foreign.items()}
    weights = {ours: body[theirs].T for ours, theirs in _names(shape)}
    is_old = f"{_THEIR_POSITIONS}.{_WEIGHT_NORM[0]}" in body
    length, direction = (
        body[f"{_THEIR_POSITIONS}.{part}"] for part in (_WEIGHT_NORM if is_old else _PARAMETRIZED)
    )
    # The weight norm is multiplied out once here, and not in every forward pass.
    weights[f"{_POSITIONS}.weight"] = direction * (length / _norm_of_each_tap(direction))
    # Some fine-tuned models were published without their vector for masked frames.
    weights[_MASK] = body.get(_THEIR_MASK, np.zeros(shape.hidden_size, np.float32))
    return weights


def to_transformers(shape: Architecture, weights: Mapping[str, np.ndarray]) -> Weights:
    """The tensors of a `Wav2Vec2ForCTC` that computes what a network with `weights` does."""
    body = {theirs: weights[ours].T for ours, theirs in _names(shape)}
    positions = weights[f"{_POSITIONS}.weight"]
    for part, array in zip(_WEIGHT_NORM, (_norm_of_each_tap(positions), positions), strict=True):
        body[f"{_THEIR_POSITIONS}.{part}"] = array
    if shape.mask_time_prob or shape.mask_feature_prob:  # Otherwise it has no such tensor.
        body[_THEIR_MASK] = weights[_MASK]
    head = {f"lm_head.{p}": weights[f"output.{p}"].T for p in ("weight", "bias")}
    return {_BODY + name: array for name, array in body.items()} | head
