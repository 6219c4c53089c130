"""A batch: the examples of several utterances, padded to one length."""

from collections.abc import Sequence
from typing import Any

import numpy as np

Example = dict[str, Any]  # one utterance's arrays and numbers, by name
Batch = dict[str, Any]

_LENGTH_RATIOS = "length_ratios"


def collate(examples: Sequence[Example]) -> Batch:
    """Stack numbers. Pad arrays with zeros along their first axis, and add `NAME_lengths`."""
    batch = {}
    for name, first in examples[0].items():
        values = [example[name] for example in examples]
        if np.ndim(first) == 0:
            batch[name] = np.array(values, np.float32 if isinstance(first, float) else None)
            continue
        lengths = np.array([len(value) for value in values])
        batch[f"{name}_lengths"] = lengths
        first = np.asarray(first)
        batch[name] = np.zeros((len(values), lengths.max(), *first.shape[1:]), first.dtype)
        for row, value in zip(batch[name], values, strict=True):
            row[: len(value)] = value
    return batch


def count_of(batch: Batch) -> int:
    """How many utterances it holds."""
    return len(next(iter(batch.values())))


def frames_and_padding(batch: Batch) -> tuple[int, int]:
    """The frames of its largest padded array, over all utterances, and how many are padding."""
    padded = [name for name in batch if f"{name}_lengths" in batch]
    if not padded:
        return 0, 0
    largest = max(padded, key=lambda name: batch[name].size)
    utterances, length = batch[largest].shape[:2]
    frames = utterances * length
    return frames, frames - int(batch[f"{largest}_lengths"].sum())


def split(batch: Batch, parts: int) -> list[Batch]:
    """Cut a batch into `parts` of about equal size, or into single utterances if it has fewer.

    Each is padded as if `collate` had made it, and also knows its `length_ratio`s.
    """
    count = count_of(batch)
    if min(parts, count) == 1:
        return [batch]
    return [part_of(batch, rows) for rows in np.array_split(np.arange(count), min(parts, count))]


def length_ratio(batch: Batch, name: str) -> float:
    """The mean length of `name` in a part of a batch, over that in the whole. 1 in a whole batch.

    A step weights each part by its utterances. A loss that is a mean over the frames or tokens of
    `name` has to be multiplied by this, so that the parts add up to the loss of the whole.
    """
    return batch[_LENGTH_RATIOS][name] if _LENGTH_RATIOS in batch else 1.0


def part_of(batch: Batch, rows: Sequence[int] | np.ndarray) -> Batch:
    """The neighbouring `rows` of a batch, as `split` gives them."""
    part = {name: values[rows[0] : rows[-1] + 1] for name, values in batch.items()}
    ratios = {}
    for name in batch:
        if f"{name}_lengths" in batch:
            lengths = part[f"{name}_lengths"]
            part[name] = np.ascontiguousarray(part[name][:, : lengths.max()])
            whole = batch[f"{name}_lengths"].mean()
            ratios[name] = float(lengths.mean() / whole) if whole else 1.0
    return part | {_LENGTH_RATIOS: ratios}
