"""`data check`: the screening of `train`, by itself."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..data.screening import Split
from ..data.sources import read_source
from ..data.splits import warn_of_overlap
from ..errors import InputError
from ..tasks.base import Task
from ..tasks.examples import screen_for
from ..terminal import log
from .loading import load_task


class Checked(NamedTuple):
    split: Split
    overlap: dict[str, list[str]]  # for each of the recipe's other sources, the shared ids
    task: Task


def check_source(source: Path, recipe: str | None, overrides: Sequence[str]) -> Checked:
    """Without a recipe, no model's length rule applies."""
    task = load_task(recipe, overrides)
    split = _screen(task, source, is_training=True)
    overlap = {}
    is_held_out = source.resolve() in (p.resolve() for p in (task.data.dev, task.data.test) if p)
    for name in ("train",) if is_held_out else ("dev", "test"):
        if (other := getattr(task.data, name)) and other.resolve() != source.resolve():
            try:
                compared = _screen(task, other, is_training=is_held_out)
                train, held_out = (compared, split) if is_held_out else (split, compared)
                overlap[name] = warn_of_overlap(train.utterances, held_out)
            except InputError as error:
                log.warning("data.%s was not compared with the source: %s", name, error)
    return Checked(split, overlap, task)


def _screen(task: Task, source: Path, is_training: bool) -> Split:
    return screen_for(task, str(source), read_source(source, task.data.encoding), is_training)
