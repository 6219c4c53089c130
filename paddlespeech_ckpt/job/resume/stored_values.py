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
_KEPT_IN_ANY_CASE = ("data.unicode_form",)  # The run's tokens depend on them.


def origins_of(recipe: Recipe) -> dict[str, Any]:
    """The content of `origins.json`."""
    return {"builtin": _builtin_name(recipe), "set_by_user": sorted(_set_by_user(recipe))}


def with_stored_values(given: Recipe, stored: Recipe, files: Mapping[str, bytes]) -> Document:
    """The `given` document, with the stored values between the built-in and the user's layers.

    A key that the user set before, and no longer sets, goes back to its default.
    """
    stored_values = dict(flatten(stored.as_dict()))
    given_values = dict(flatten(given.as_dict()))
    if ORIGINS in files:
        origins = json.loads(files[ORIGINS])
        is_same_recipe = origins["builtin"] == _builtin_name(given)
        set_by_user_before = set(origins["set_by_user"])
    else:
        is_same_recipe = all(stored_values.get(key) == given_values.get(key) for key in _IDENTITY)
        set_by_user_before = {key for key in stored_values if is_node_local(stored, key)}
    if not is_same_recipe:  # The user now builds on another built-in recipe.
        stored_values = {key: stored_values[key] for key in _KEPT_IN_ANY_CASE}
        set_by_user_before = set()
    set_by_user_now = _set_by_user(given)

    # A section's keys belong to its `name`, so they go when the user takes the name back.
    taken_back = set_by_user_before - set_by_user_now
    renamed = tuple(key.removesuffix("name") for key in taken_back if key.endswith(".name"))
    kept = {
        key: value
        for key, value in stored_values.items()
        if key not in set_by_user_before and not key.startswith(renamed)
    }

    # A stored mode belongs to the stored metric, and earlier releases stored "min" for any metric.
    is_metric_set = "checkpoint.metric" in set_by_user_now | set_by_user_before
    metric = given.metric if is_metric_set else stored.metric
    if metric != stored.metric or direction_of(metric) not in (None, stored.checkpoint.mode):
        kept.pop("checkpoint.mode", None)

    outdated = [
        f"{key}: {value}"
        for key, value in kept.items()
        if key not in (*set_by_user_now, _MEASURED) and given_values.get(key) not in (value, None)
    ]
    if outdated:
        log.info("The run keeps its stored %s. Set a key to change it.", abridge(outdated, 10))

    layers = given.document.layers
    return Document(
        given.document.name,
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
