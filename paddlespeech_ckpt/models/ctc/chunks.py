"""How a streaming CTC encoder is fed, whether Paddle or ONNX Runtime runs it."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np


@dataclass(frozen=True)
class Chunking:
    """The sizes of a streaming encoder's input and caches, as in WeNet."""

    layers: int
    heads: int
    width: int
    kernel: int  # of the causal convolution
    subsampling: int
    right_context: int  # an output frame needs so many feature frames after its first
    chunk_size: int  # output frames
    left_chunks: int  # how many earlier chunks attention sees

    @property
    def window(self) -> int:
        """The feature frames that one chunk needs."""
        return (self.chunk_size - 1) * self.subsampling + self.right_context + 1

    @property
    def cache_size(self) -> int:
        """The earlier output frames that attention sees."""
        return self.chunk_size * self.left_chunks

    def empty_caches(self) -> tuple[np.ndarray, np.ndarray]:
        """The caches of attention and of the convolutions at the start of an utterance."""
        attention = self.layers, self.heads, self.cache_size, 2 * self.width // self.heads
        convolution = self.layers, 1, self.width, self.kernel - 1
        return np.zeros(attention, np.float32), np.zeros(convolution, np.float32)


class ChunkEncoder(Protocol):
    def __call__(self, features: np.ndarray, offset: int, caches: Any) -> tuple[np.ndarray, Any]:
        """Return a chunk's log probabilities [frames, tokens], and the caches for the next.

        Args:
            features: at most a `Chunking.window` of extracted features.
            offset: the utterance's output frames before this chunk.
            caches: `Chunking.empty_caches()`, or else what the previous chunk returned.
        """
