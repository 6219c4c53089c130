"""`data check`: the screening of `train`, by itself."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from ...data.screening import Split
from ...data.source_keys import Source
from ...data.source_screening import screen_sources
from ...data.splits import (
    drop_damaged,
    is_among,
    open_source,
    open_split,
    rules_of,
    warn_of_overlap,
)
from ...errors import InputError
from ...job.preparation import task_for_screening
from ...recipe.loading import load_recipe
from ...recipe.task_lookup import find_task
from ...tasks.base import Task
from ...tasks.screening import screen_for_task, warn_of_unknown_tokens
from ...terminal import log


class Checked(NamedTuple):
    split: Split
    overlap: dict[str, list[str]]  # for each of the recipe's other sources, the shared ids
    task: Task


def check_source(source: Source, recipe_name: str | None, overrides: Sequence[str]) -> Checked:
    """Screen a source as training data. Without a recipe, no model's length rule applies."""
    recipe = load_recipe(recipe_name, overrides)
    data = recipe.data
    listed = open_source(str(source), source, data, rules_of(data), is_training=True)
    split = screen_sources(data, listed)
    drop_damaged(split, data)
    if split.index and len(split.index.sample) < len(split.index):
        log.info("%s has %d utterances. A sample of them is checked.", source, len(split.index))
    is_held_out = is_among(source, data, "dev") or is_among(source, data, "test")
    others = {}
    for name in ("train",) if is_held_out else ("dev", "test"):
        if getattr(data, name) and not is_among(source, data, name):
            with _warning_if_unreadable(name):
                others[name] = screen_sources(data, open_split(data, name))
    task_class = find_task(recipe.document) if recipe_name else Task
    task = task_for_screening(task_class, recipe, others.get("train", split))
    screen_for_task(task, split, is_training=True)
    if "train" in others:
        warn_of_unknown_tokens(task, split)
    overlap = {}
    for name, compared in others.items():
        with _warning_if_unreadable(name):
            screen_for_task(task, compared, is_training=is_held_out)
            train, held_out = (compared, split) if is_held_out else (split, compared)
            overlap[name] = warn_of_overlap(train.utterances, held_out)
    return Checked(split, overlap, task)


@contextmanager
def _warning_if_unreadable(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        log.warning("data.%s was not compared with the source: %s", name, error)
