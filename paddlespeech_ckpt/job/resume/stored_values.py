"""Keeps a stored run safe from changes to the defaults and to the built-in recipes.

A checkpoint records which keys the user set. On resume, every other key has its stored value.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...checkpoint.direction import direction_of
from ...config.document import Document, Layer, flatten, unflatten
from ...config.rules import is_node_local
from ...errors import abridge
from ...recipe.loading import CONFIG, STORED
from ...schema import Recipe
from ...terminal import log

ORIGINS = "origins.json"

# Older checkpoints have no record of origins. These keys tell whether the user still names the
# same recipe.
_IDENTITY = ("task", "model.name", "data.corpus")
_MEASURED = "schedule.decay_from"  # A time budget sets it, so it differs from the default.
_READING = "data.reading"


def origins_of(recipe: Recipe) -> dict[str, Any]:
    """The content of `origins.json`."""
    return {"builtin": _builtin_name(recipe), "set_by_user": sorted(_set_by_user(recipe))}


def with_stored_values(recipe: Recipe, stored: Recipe, files: Mapping[str, bytes]) -> Document:
    """The document of `recipe`, with the stored values between the built-in and the user's layers.

    A key that the user set before, and no longer sets, goes back to its default. If the user now
    builds on another built-in recipe, only the rules of reading the data are kept.
    """
    then, now = dict(flatten(stored.as_dict())), dict(flatten(recipe.as_dict()))
    if ORIGINS in files:
        origins = json.loads(files[ORIGINS])
        is_same_recipe = origins["builtin"] == _builtin_name(recipe)
        was_set = set(origins["set_by_user"])
    else:
        is_same_recipe = all(then.get(key) == now.get(key) for key in _IDENTITY)
        was_set = {key for key in then if is_node_local(stored, key)}
    if not is_same_recipe:
        then, was_set = {_READING: then[_READING]}, set()

    # A section's keys belong to its `name`, so they go when the user takes the name back.
    is_set = _set_by_user(recipe)
    renamed = tuple(key.removesuffix("name") for key in was_set - is_set if key.endswith(".name"))
    kept = {k: v for k, v in then.items() if k not in was_set and not k.startswith(renamed)}
    # A stored mode belongs to the stored metric, and earlier releases stored "min" for any metric.
    metric = recipe.metric if "checkpoint.metric" in is_set | was_set else stored.metric
    if metric != stored.metric or direction_of(metric) not in (None, stored.checkpoint.mode):
        kept.pop("checkpoint.mode", None)
    if outdated := [
        f"{key}: {value}"
        for key, value in kept.items()
        if key not in (*is_set, _MEASURED) and now.get(key) not in (value, None)
    ]:
        log.info("The run keeps its stored %s. Set a key to change it.", abridge(outdated, 10))

    layers = recipe.document.layers
    return Document(
        recipe.document.name,
        [
            *(layer for layer in layers if layer.builtin),
            Layer(unflatten(kept), lambda key: f"the run's {CONFIG}", Path.cwd(), STORED),
            *(layer for layer in layers if not layer.builtin),
        ],
    )


def _builtin_name(recipe: Recipe) -> str | None:
    """The built-in file that the recipe is, or that it extends."""
    names = [layer.builtin for layer in recipe.document.layers if layer.builtin]
    return next((name for name in reversed(names) if name != STORED), None)


def _set_by_user(recipe: Recipe) -> set[str]:
    layers = (layer for layer in recipe.document.layers if not layer.builtin)
    return {key for layer in layers for key, _ in flatten(layer.values)}
