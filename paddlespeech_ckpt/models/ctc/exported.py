"""Runs the ONNX graphs of a CTC recogniser, without Paddle."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...data.frontends.base import Frontend
from ...devices.onnx_session import Session
from . import sherpa
from .chunks import ChunkEncoder, Chunking

_FEWEST_FRAMES = 7  # Convolutions without padding need so many for one output frame.


def encode_whole(
    graph: Session, frontend: Frontend, features: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return one utterance's log probabilities [frames, tokens], and a frame's seconds."""
    if "subsampling_factor" in graph.metadata:
        padded = np.pad(features, ((0, max(0, _FEWEST_FRAMES - len(features))), (0, 0)))
        inputs = sherpa.whole_inputs(padded[None], np.array([len(features)]))
    else:  # The frontend fills up a very short clip. Standardising it twice changes nothing.
        samples = frontend(features)
        inputs = {"x": samples[None], "x_lens": np.array([len(samples)])}
    scores, lengths = graph(inputs)
    seconds = frontend.frame_seconds * int(graph.metadata.get("subsampling_factor", 1))
    return scores[0, : lengths[0]], seconds


def chunk_encoder(graph: Session, chunking: Chunking) -> ChunkEncoder:
    """Return the encoder that runs the streaming `graph` with the sizes of `chunking`."""

    def encode(
        features: np.ndarray, offset: int, caches: Sequence[np.ndarray]
    ) -> tuple[np.ndarray, Any]:
        scores, *caches = graph(sherpa.chunk_inputs(features, offset, caches, chunking))
        return scores[0], caches

    return encode
