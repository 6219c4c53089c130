"""The sum over a transducer's alignments, and each arc's share of it.

A cell (t, u) means: at frame t, after u labels. From there a blank moves on by 1 to K frames, and
the next label by 0 to K frames. That is TDT (Xu et al. 2023, arXiv 2304.06795). In RNN-T, K is 1
and a label never moves. An alignment ends with a blank that lands just behind the last frame.

The lattice is small beside the joint network, and is summed in float64 on the host.
"""

from typing import NamedTuple

import numpy as np


class Arcs(NamedTuple):
    """One number for each arc that leaves a cell. The arrays are [frames, moves, batch, cells]."""

    blank: np.ndarray  # move k goes on by k + 1 frames
    label: np.ndarray  # move k goes on by k frames. There is one move, or one more than blanks.


def sum_alignments(arcs: Arcs, frames: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, Arcs]:
    """Return each utterance's log probability, and the probability that an alignment takes an arc.

    Args:
        arcs: Log probabilities. Those in the padding may be any finite number.
        frames: Each utterance's number of frames.
        labels: Each utterance's number of labels.
    """
    # Within a frame, the way from cell u to cell v has the log probability ahead[v] - ahead[u].
    ahead = arcs.label[:, 0].cumsum(axis=2) - arcs.label[:, 0]
    before = _forward(arcs, ahead)
    after_blank, after_label = _backward(arcs, ahead, frames, labels)
    totals = after_label[0, :, 0]
    length = len(before)
    before = before - totals[:, None]
    blank = [after_blank[k + 1 : k + 1 + length, :, :-1] for k in range(arcs.blank.shape[1])]
    label = [after_label[k : k + length, :, 1:] for k in range(arcs.label.shape[1])]
    return totals, Arcs(
        np.exp(before[:, None] + arcs.blank + np.stack(blank, axis=1)),
        np.exp(before[:, None] + arcs.label + np.stack(label, axis=1)),
    )


def _forward(arcs: Arcs, ahead: np.ndarray) -> np.ndarray:
    """[frames, batch, cells]: the log probability of reaching each cell."""
    length, moves, batch, cells = arcs.blank.shape
    reached = np.full((length + moves, batch, cells), -np.inf)
    reached[0, :, 0] = 0
    for t in range(length):
        reached[t] = ahead[t] + np.logaddexp.accumulate(reached[t] - ahead[t], axis=1)
        later = reached[t + 1 : t + 1 + moves]
        np.logaddexp(later, reached[t] + arcs.blank[t], out=later)
        if arcs.label.shape[1] > 1:
            by_label = (reached[t] + arcs.label[t, 1:])[:, :, :-1]
            np.logaddexp(later[:, :, 1:], by_label, out=later[:, :, 1:])
    return reached[:length]


def _backward(
    arcs: Arcs, ahead: np.ndarray, frames: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The log probability of finishing from each cell, if a blank led there, and if a label did.

    They differ only at the end, which a label may not reach. Both have a margin of -inf.
    """
    length, moves, batch, cells = arcs.blank.shape
    after_label = np.full((length + moves, batch, cells + 1), -np.inf)
    after_blank = after_label.copy()
    after_blank[frames, np.arange(batch), labels] = 0
    for t in reversed(range(length)):
        later = slice(t + 1, t + 1 + moves)
        ways = arcs.blank[t] + after_blank[later, :, :-1]
        if arcs.label.shape[1] > 1:
            ways = np.logaddexp(ways, arcs.label[t, 1:] + after_label[later, :, 1:])
        leaving = np.logaddexp.reduce(ways, axis=0) + ahead[t]
        finishing = np.logaddexp.accumulate(leaving[:, ::-1], axis=1)[:, ::-1] - ahead[t]
        after_label[t, :, :-1] = finishing
        np.maximum(after_blank[t], after_label[t], out=after_blank[t])
    return after_blank, after_label
