"""The segments that a step decodes. A long recording gives several, since most of the learning is
the decoder's."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import paddle
from paddle import Tensor

from ....data.batching.batch import Batch, Example

_CONTEXT = 16  # frames on each side of a segment that the flow reads. Further ones hardly count.


def draw_segments(
    hops: np.ndarray, size: int, share: float, rng: np.random.Generator | None
) -> Example:
    """Segments of `size` frames that add up to `share` of a recording's samples [frames, hop].

    Each comes with a uniform random number in `segment_draws`, by which some can be chosen.
    """
    rng = rng or np.random.default_rng(0)
    hops = np.pad(hops, ((0, max(0, size - len(hops))), (0, 0)))
    count = max(1, round(len(hops) * share / size))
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

    def speakers(self, speaker: Tensor | None) -> Tensor | None:
        return None if speaker is None else self.each(speaker)

    def samples(self) -> Tensor:
        """As they were recorded: [segments, samples]."""
        recorded = self.batch["segment_samples"]
        return _take(recorded.flatten(0, 1), self.rows * recorded.shape[1] + self.slots)

    def cut(self, x: Tensor) -> Tensor:
        """[utterances, frames, width] -> [segments, size, width]."""
        return _frames_of(x, self.rows, self.frames[self.rows, self.slots])

    def through(self, flow: Callable[[Tensor, Tensor], Tensor], x: Tensor) -> Tensor:
        """About `cut(flow(x, lengths))`, for the cost of the segments and their neighbours."""
        frames = self.frames[self.rows, self.slots]
        lengths = self.batch["spectrogram_lengths"].numpy()[self.rows]
        size = min(frames.shape[1] + 2 * _CONTEXT, x.shape[1])
        starts = np.clip(frames[:, :1] - _CONTEXT, 0, np.maximum(lengths - size, 0)[:, None])
        windows = _frames_of(x, self.rows, starts + np.arange(size))
        flowed = flow(windows, paddle.to_tensor(np.minimum(lengths, size), place=x.place))
        return _frames_of(flowed, np.arange(len(self)), frames - starts)


def _frames_of(x: Tensor, rows: np.ndarray, frames: np.ndarray) -> Tensor:
    """The `frames` [n, size] of the `rows` [n] of `x` [batch, frames, width]."""
    return _take(x.flatten(0, 1), rows[:, None] * x.shape[1] + frames)


def _take(x: Tensor, rows: np.ndarray) -> Tensor:
    """`x[rows]`, for rows of any shape."""
    taken = paddle.gather(x, paddle.to_tensor(rows.ravel(), place=x.place))
    return taken.reshape([*rows.shape, *x.shape[1:]])
