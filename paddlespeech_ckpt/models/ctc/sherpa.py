"""sherpa-onnx's convention for WeNet's CTC models, which our filterbank recognisers follow.

Its filterbanks differ from ours in two ways, and most of its languages cannot set either:

- Its filters end 400 Hz below ours (`high_freq`). The graph interpolates our bins from its bins.
- Its first frame is centred on 5 ms, and ours on 12.5 ms (`snip_edges`). Its second is within
  2.5 ms of our first, so the graph ignores the first frame.
"""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from ...text.pronunciation import SPACE
from .chunks import Chunking

CONVERT_BINS = "convert_bins"  # An optional input: 1 for sherpa-onnx's filters, and 0 for ours.
EXTRA_FRAMES = 1

_LOW_HERTZ = 20
_HIGH_MARGIN_HERTZ = 400
_WORD_START = "\u2581"
_CHUNKING_KEYS = {
    "layers": "num_blocks",
    "heads": "head",
    "width": "output_size",
    "kernel": "cnn_module_kernel",
    "subsampling": "subsampling_factor",
    "right_context": "right_context",
    "chunk_size": "chunk_size",
    "left_chunks": "left_chunks",
}


def bin_conversion(sample_rate: int, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `weight` and `bias` such that our features are about `theirs @ weight + bias`.

    Only the difference from our training set's `mean` [bins] is interpolated. That matters for the
    highest bins, which lie above all of sherpa-onnx's.
    """

    def centres(highest: float) -> np.ndarray:
        low, high = np.log1p(np.array([_LOW_HERTZ, highest]) / 700)  # Kaldi's mel scale
        return np.linspace(low, high, len(mean) + 2)[1:-1]

    ours = centres(sample_rate / 2)
    theirs = centres(sample_rate / 2 - _HIGH_MARGIN_HERTZ)
    weight = np.stack([np.interp(ours, theirs, row) for row in np.eye(len(mean))])
    bias = mean - np.interp(theirs, ours, mean) @ weight
    return weight.astype(np.float32), bias.astype(np.float32)


def token_table(symbols: Sequence[str]) -> bytes:
    """Return `tokens.txt`: a symbol and its id on each line, with U+2581 for a space."""
    written = (_WORD_START if s == SPACE else _WORD_START.join(s.split(" ")) for s in symbols)
    return "".join(f"{symbol} {number}\n" for number, symbol in enumerate(written)).encode()


def chunking_metadata(chunking: Chunking) -> dict[str, int]:
    """Return what a streaming graph says about its sizes."""
    values = dataclasses.asdict(chunking)
    values["right_context"] += EXTRA_FRAMES
    return {key: values[name] for name, key in _CHUNKING_KEYS.items()}


def read_chunking(metadata: Mapping[str, str]) -> Chunking:
    """The reverse of `chunking_metadata`."""
    values = {name: int(metadata[key]) for name, key in _CHUNKING_KEYS.items()}
    values["right_context"] -= EXTRA_FRAMES
    return Chunking(**values)


def whole_inputs(features: np.ndarray, lengths: np.ndarray) -> dict[str, np.ndarray]:
    """Return the main graph's inputs for our own features [batch, frames, bins]."""
    x = _with_extra_frames(features)
    return {"x": x, "x_lens": lengths + EXTRA_FRAMES, CONVERT_BINS: np.zeros(1, np.float32)}


def chunk_inputs(
    features: np.ndarray, offset: int, caches: Sequence[np.ndarray], chunking: Chunking
) -> dict[str, np.ndarray]:
    """Return the streaming graph's inputs for the arguments of a `ChunkEncoder`.

    sherpa-onnx gives them by position, so their order matters.
    """
    cache_size = chunking.cache_size
    return {
        "x": _with_extra_frames(features[None]),
        "offset": np.array([cache_size + offset]),  # It counts the empty cache as past frames.
        "required_cache_size": np.array([cache_size]),
        "attn_cache": caches[0],
        "conv_cache": caches[1],
        "attn_mask": np.arange(-cache_size, chunking.chunk_size)[None, None] >= -offset,
        CONVERT_BINS: np.zeros(1, np.float32),
    }


def _with_extra_frames(features: np.ndarray) -> np.ndarray:
    return np.pad(features, ((0, 0), (EXTRA_FRAMES, 0), (0, 0)))
