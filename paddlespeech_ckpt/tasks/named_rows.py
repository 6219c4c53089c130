"""Lets the rows of tensors follow their tokens and speakers into a new table."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..devices.weights import weights_of
from ..errors import InputError
from ..tokenizers.table import TOKENS, read_table
from .base import Task
from .spec import TABLES


def changed_tables(old: Mapping[str, bytes], task: Task) -> dict[str, tuple[list[str], list[str]]]:
    """The old and the new symbols of each table that differs between `old` and the task."""
    new = task.assets.files()
    return {
        name: (read_table(old[name]), read_table(new[name]))
        for name in TABLES
        if name in new and old.get(name, new[name]) != new[name]
    }


def follow_names(
    model: Any, weights: dict[str, np.ndarray], task: Task, tables: Mapping[str, Any]
) -> list[str]:
    """Rebuild, in `weights`, the tensors whose table has changed, and return their names."""
    live = weights_of(model)
    resized = []
    for name, (table, axis) in task.named_rows.items():
        if table in tables and name in weights and name in live:
            old, new = tables[table]
            rows = weights[name].swapaxes(0, axis)
            fresh = live[name].numpy().swapaxes(0, axis)
            if rows.shape != (len(old), *fresh.shape[1:]):
                continue  # reported with the other mismatches
            known = dict(zip(old, rows, strict=True))
            merged = [known.get(symbol, row) for symbol, row in zip(new, fresh, strict=True)]
            weights[name] = np.ascontiguousarray(np.stack(merged).swapaxes(0, axis))
            resized.append(name)
    if TOKENS in tables and not any(name in live for name in task.named_rows):
        raise InputError(
            "--init-from has other tokens, and the task does not say which tensors have a row for "
            "each. List them in its named_rows."
        )
    return resized
