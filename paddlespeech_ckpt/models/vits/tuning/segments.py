"""The segments that a step decodes. A long recording gives several, since most of the learning is
the decoder's."""

from dataclasses import dataclass

import numpy as np
import paddle
from paddle import Tensor, nn

from ....data.batching.batch import Batch, Example

_DECODED_SHARE = 0.25  # of each recording


def draw_segments(hops: np.ndarray, size: int, rng: np.random.Generator | None) -> Example:
    """Segments of `size` frames of a recording's samples [frames, hop_length].

    Each comes with a uniform random number in `segment_draws`, by which some can be chosen.
    """
    rng = rng or np.random.default_rng(0)
    hops = np.pad(hops, ((0, max(0, size - len(hops))), (0, 0)))
    count = max(1, round(len(hops) * _DECODED_SHARE / size))
    frames = rng.integers(len(hops) - size + 1, size=(count, 1)) + np.arange(size)
    return {
        "segment_frames": frames,
        "segment_samples": hops[frames].reshape(count, -1),
        "segment_draws": rng.random(count, np.float32),
    }


@dataclass(frozen=True)
class Segments:
    """Segments of a batch, without the padding: each one's utterance, and its place in that."""

    batch: Batch
    frames: np.ndarray  # [utterances, slots, size]
    rows: np.ndarray
    slots: np.ndarray

    @classmethod
    def of(cls, batch: Batch) -> "Segments":
        frames = batch["segment_frames"].numpy()
        counts = batch["segment_frames_lengths"].numpy()
        return cls(batch, frames, *np.nonzero(np.arange(frames.shape[1]) < counts[:, None]))

    def __len__(self) -> int:
        return len(self.rows)

    def where(self, mask: np.ndarray) -> "Segments":
        """Those at which `mask` [utterances, slots] is true."""
        kept = mask[self.rows, self.slots]
        return Segments(self.batch, self.frames, self.rows[kept], self.slots[kept])

    def each(self, values: Tensor) -> Tensor:
        """[utterances, ...] -> [segments, ...]."""
        return _take(values, self.rows)

    def samples(self) -> Tensor:
        """As they were recorded: [segments, samples]."""
        recorded = self.batch["segment_samples"]
        return _take(recorded.flatten(0, 1), self.rows * recorded.shape[1] + self.slots)

    def decoded(self, network: nn.Layer, latents: Tensor, speaker: Tensor | None) -> Tensor:
        """As the decoder makes them from `latents` [utterances, frames, width]."""
        frames = self.rows[:, None] * latents.shape[1] + self.frames[self.rows, self.slots]
        chosen = _take(latents.flatten(0, 1), frames)
        return network.decoder(chosen, None if speaker is None else self.each(speaker))


def _take(x: Tensor, rows: np.ndarray) -> Tensor:
    """`x[rows]`, for rows of any shape."""
    taken = paddle.gather(x, paddle.to_tensor(rows.ravel(), place=x.place))
    return taken.reshape([*rows.shape, *x.shape[1:]])
