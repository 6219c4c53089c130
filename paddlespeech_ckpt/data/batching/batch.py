"""A batch: the examples of several utterances, padded to one length."""

from collections.abc import Sequence
from typing import Any

import numpy as np

Example = dict[str, Any]  # one utterance's arrays and numbers, by name
Batch = dict[str, Any]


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
