"""The losses of RNN-T and TDT, without ever holding the joint network's whole output.

That output has a row of logits for each cell, which is a frame and a number of labels. It is
computed a few rows at a time, and only each row's blank, next label and durations are kept. The
backward pass computes the rows again, but only those of the cells that any alignment visits.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor

from ..devices.device import current, upload
from .lattice import Arcs, sum_alignments
from .layers import softmax
from .precision import at_least_fp32, cast, matmul_dtype, without_autocast

# How many logits are held at once: what suits a CPU's caches, and what keeps an accelerator busy.
_LOGITS_ON_CPU = 1 << 22
_LOGITS_ON_ACCELERATOR = 1 << 25
_NEGLIGIBLE = 1e-7  # A cell with a smaller share of the alignments adds less than fp32's rounding.


@dataclass(frozen=True)
class _Cells:
    """The cells of a batch without its padding. Each array has one entry for each cell."""

    utterance: np.ndarray
    frame: np.ndarray
    position: np.ndarray  # the number of labels so far
    next_label: np.ndarray  # the blank after the last label
    shape: tuple[int, int, int]  # batch, frames, positions

    @classmethod
    def of(cls, frames: np.ndarray, labels: np.ndarray, counts: np.ndarray, blank: int) -> "_Cells":
        has_frame = np.arange(frames.max()) < frames[:, None]
        has_position = np.arange(labels.shape[1] + 1) <= counts[:, None]
        is_real = has_frame[:, :, None] & has_position[:, None, :]
        utterance, frame, position = np.nonzero(is_real)
        following = np.pad(labels, ((0, 0), (0, 1)))
        following[np.arange(len(labels)), counts] = blank
        return cls(utterance, frame, position, following[utterance, position], is_real.shape)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """[cells, moves] -> the layout of `Arcs`."""
        batch, frames, positions = self.shape
        lattice = np.zeros((frames, values.shape[1], batch, positions))
        lattice[self.frame, :, self.utterance, self.position] = values
        return lattice

    def collect(self, lattice: np.ndarray) -> np.ndarray:
        """The reverse of `spread`."""
        return lattice[self.frame, :, self.utterance, self.position]


def transducer_loss(
    audio: Tensor,
    text: Tensor,
    weight: Tensor,
    bias: Tensor,
    *,
    frames: np.ndarray,
    labels: np.ndarray,
    label_counts: np.ndarray,
    blank: int,
    durations: int,
) -> Tensor:
    """Return each utterance's -log p(labels). The logits are `relu(audio + text) @ weight + bias`.

    Args:
        audio: [batch, frames, width], from the encoder.
        text: [batch, labels + 1, width], from the predictor.
        weight: [width, tokens + durations].
        bias: [tokens + durations].
        frames: Each utterance's number of frames.
        labels: [batch, labels].
        label_counts: Each utterance's number of labels.
        blank: The blank's id among the tokens.
        durations: How many of the outputs stand for a move by 0, 1, 2, ... frames. 0 for RNN-T.
    """
    cells = _Cells.of(frames, labels, label_counts, blank)
    joint = _Joint(cells, audio.shape[1], blank, durations, matmul_dtype(audio))
    inputs = map(at_least_fp32, (audio, text, weight, bias))
    return _Loss.apply(joint, frames, label_counts, *inputs)


class _Loss(paddle.autograd.PyLayer):
    @staticmethod
    def forward(
        context: Any, joint: "_Joint", frames: np.ndarray, counts: np.ndarray, *inputs: Tensor
    ) -> Tensor:
        context.joint = joint
        context.wanted = [not tensor.stop_gradient for tensor in inputs]
        context.save_for_backward(*inputs)
        with without_autocast(), np.errstate(invalid="ignore", over="ignore"):
            totals, context.shares = sum_alignments(joint.arcs(*inputs), frames, counts)
        return upload(-totals).astype(inputs[0].dtype)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        with without_autocast(), paddle.no_grad():
            found = context.joint.gradients(context.shares, gradient, *context.saved_tensor())
        return tuple(x if wanted else None for x, wanted in zip(found, context.wanted, strict=True))


@dataclass(frozen=True)
class _Joint:
    cells: _Cells
    padded_frames: int
    blank: int
    durations: int
    dtype: Any  # of the matrix products

    def arcs(self, audio: Tensor, text: Tensor, weight: Tensor, bias: Tensor) -> Arcs:
        """The log probability of every arc."""
        weight = cast(weight, self.dtype)
        tokens = weight.shape[1] - self.durations
        kept = []
        for part in self._parts(np.arange(len(self.cells.frame)), weight):
            logits = self._logits(self._hidden(audio, text, part), weight, bias)
            chosen = paddle.take_along_axis(logits, upload(self._columns(part, tokens)), axis=1)
            total = _log_sum_exp(logits[:, :tokens] if self.durations else logits)
            kept.append(paddle.concat([chosen[:, :2] - total, chosen], axis=1))
        scores = paddle.concat(kept).numpy().astype(np.float64)
        blank = scores[:, :1]
        label = scores[:, 1:2]
        if self.durations:
            moves = scores[:, 4:] - np.logaddexp.reduce(scores[:, 4:], axis=1, keepdims=True)
            blank = blank + moves[:, 1:]
            label = label + moves
        return Arcs(self.cells.spread(blank), self.cells.spread(label))

    def gradients(
        self,
        shares: Arcs,
        of_losses: Tensor,
        audio: Tensor,
        text: Tensor,
        weight: Tensor,
        bias: Tensor,
    ) -> list[Tensor]:
        """Those of `audio`, `text`, `weight` and `bias`."""
        of_audio, of_text = (paddle.zeros_like(x).flatten(0, 1) for x in (audio, text))
        of_weight = paddle.zeros_like(weight)
        of_bias = paddle.zeros_like(bias)
        weight = cast(weight, self.dtype)
        tokens = weight.shape[1] - self.durations
        targets = self._targets(shares)
        visits = targets[:, :2].sum(axis=1)
        for part in self._parts(np.flatnonzero(~(visits < _NEGLIGIBLE)), weight):
            hidden = self._hidden(audio, text, part)
            logits = self._logits(hidden, weight, bias)
            scale = paddle.gather(of_losses, upload(self.cells.utterance[part])).unsqueeze(1)
            own = upload(targets[part]).astype(logits.dtype) * scale
            # As in any cross-entropy: the probabilities less the targets, here weighted by visits.
            groups = logits.split([tokens, self.durations], axis=1) if self.durations else [logits]
            expected = paddle.concat([softmax(group) for group in groups], axis=1)
            expected *= own[:, :2].sum(axis=1, keepdim=True)
            columns = upload(self._columns(part, tokens))
            of_logits = paddle.put_along_axis(expected, columns, -own, axis=1, reduce="add")
            of_bias += paddle.matmul(paddle.ones([len(part)], of_logits.dtype), of_logits)
            of_logits = cast(of_logits, self.dtype)
            of_weight += at_least_fp32(paddle.matmul(hidden, of_logits, transpose_x=True))
            of_hidden = at_least_fp32(paddle.matmul(of_logits, weight, transpose_y=True))
            of_hidden *= (hidden > 0).astype(of_hidden.dtype)
            audio_rows, text_rows = self._rows(part)
            of_audio = paddle.index_add(of_audio, audio_rows, 0, of_hidden)
            of_text = paddle.index_add(of_text, text_rows, 0, of_hidden)
        return [of_audio.reshape(audio.shape), of_text.reshape(text.shape), of_weight, of_bias]

    def _targets(self, shares: Arcs) -> np.ndarray:
        """For each cell, the share of the alignments that choose each of its `_columns` there."""
        blank, label = map(self.cells.collect, shares)
        targets = [blank.sum(axis=1, keepdims=True), label.sum(axis=1, keepdims=True)]
        if self.durations:
            targets.append(label + np.pad(blank, ((0, 0), (1, 0))))
        return np.concatenate(targets, axis=1)

    def _columns(self, part: np.ndarray, tokens: int) -> np.ndarray:
        """For each cell: the blank, the next label, and the durations."""
        columns = np.tile([self.blank, 0, *range(tokens, tokens + self.durations)], (len(part), 1))
        columns[:, 1] = self.cells.next_label[part]
        return columns

    def _parts(self, numbers: np.ndarray, weight: Tensor) -> Iterator[np.ndarray]:
        most = _LOGITS_ON_ACCELERATOR if current().is_accelerator else _LOGITS_ON_CPU
        size = max(1, most // max(weight.shape))
        return (numbers[start : start + size] for start in range(0, len(numbers), size))

    def _rows(self, part: np.ndarray) -> tuple[Tensor, Tensor]:
        """Where the cells' vectors are in the flattened audio and text."""
        cells = self.cells
        audio = cells.utterance[part] * self.padded_frames + cells.frame[part]
        text = cells.utterance[part] * cells.shape[2] + cells.position[part]
        return upload(audio), upload(text)

    def _hidden(self, audio: Tensor, text: Tensor, part: np.ndarray) -> Tensor:
        audio_rows, text_rows = self._rows(part)
        summed = paddle.gather(audio.flatten(0, 1), audio_rows)
        summed += paddle.gather(text.flatten(0, 1), text_rows)
        return cast(F.relu(summed), self.dtype)

    def _logits(self, hidden: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return at_least_fp32(paddle.matmul(hidden, weight)).add_(bias)


def _log_sum_exp(logits: Tensor) -> Tensor:
    """[rows, n] -> [rows, 1]. The largest probability is never too small for its logarithm."""
    return logits.max(axis=1, keepdim=True) - softmax(logits).max(axis=1, keepdim=True).log()
