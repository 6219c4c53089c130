"""Starting from another model's weights, and choosing which of them to train."""

import fnmatch
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import paddle

from ..checkpoint.folder import Checkpoint
from ..config.document import flatten
from ..config.rules import OnInitFrom, rule_for
from ..devices import device, randomness
from ..devices.base import HALF_TYPES
from ..devices.weights import halve, load_weights
from ..errors import InputError, abridge
from ..modules.layers import Linear
from ..modules.lora import add_adapter
from ..modules.recompute import recompute_blocks
from ..process.environment import rank
from ..recipe.loading import CONFIG, stored_values
from ..schema import LoraSettings, Recipe
from ..tasks.base import Task
from ..tasks.named_rows import changed_tables, follow_names
from ..terminal import log

_CURE = "Give the recipe the same settings."


def initialise(
    models: Mapping[str, Any],
    task: Task,
    source: Checkpoint,
    path: Path,
) -> None:
    """Load the weights of `source`. Rows for tokens and speakers follow their names."""
    _compare_settings(task, source)
    saved = source.models()
    tables = changed_tables(source.files, task)
    for (role, model), weights in zip(models.items(), saved, strict=False):
        resized = follow_names(model, weights, task, tables)
        load_weights(model, weights, f"--init-from {path} does not fit the model", _CURE)
        log.info("From %s: loaded %d tensors of %s.", path, len(weights) - len(resized), role)
        if resized:
            log.info("Resized, with rows following their names: %s.", ", ".join(resized))
    for name, (old, new) in tables.items():
        added = abridge([symbol for symbol in new if symbol not in old], 20) or "none"
        log.info(
            "%s: %d of %d rows kept; left new: %s.", name, len({*old} & {*new}), len(new), added
        )
    for role in list(models)[len(saved) :]:
        log.info("Left new: all of %s, which %s does not hold.", role, path)


def _compare_settings(task: Task, source: Checkpoint) -> None:
    stored = dict(flatten(stored_values(source.files))) if CONFIG in source.files else {}
    given = dict(flatten(task.recipe.as_dict()))
    for key in given:
        rule = rule_for(task.recipe, key, OnInitFrom.IGNORE)
        if rule is not OnInitFrom.IGNORE and stored.get(key, given[key]) != given[key]:
            difference = f"--init-from was trained with {key}: {stored[key]}, not {given[key]}."
            if rule is OnInitFrom.REFUSE:
                raise InputError(f"{difference} {_CURE}")
            log.warning("%s", difference)


def prepare_for_training(network: Any, task: Task) -> list[Any]:
    """Add LoRA and recomputation as the recipe asks, and return the parameters to freeze."""
    recipe = task.recipe
    paths = [path for path, _ in network.named_parameters()]
    frozen = {path for layer in task.frozen_layers() for path in matching_paths(paths, layer)}
    for pattern in recipe.train.freeze:
        matches = _matches_of(recipe, "train.freeze", paths, pattern)
        frozen |= matches
        log.info("Froze %d tensors that match '%s'.", len(matches), pattern)
    if frozen == set(paths):
        raise recipe.error("train.freeze", "nothing is left to train. Freeze less.")
    if recipe.train.lora:
        # An output layer over the tokens may be new, so it is trained in full.
        kept = set(task.named_rows)
        for pattern in recipe.train.lora.full:
            kept |= _matches_of(recipe, "train.lora.full", paths, pattern)
        kept -= frozen
        _add_lora(network, recipe, recipe.train.lora, skipped=frozen | kept)
        frozen = set(paths) - kept
    if recipe.train.recompute and not recompute_blocks(network, recipe.train.precision):
        problem = "the model has no list of layers named 'blocks' to recompute. Set it to false."
        raise recipe.error("train.recompute", problem)
    return [parameter for path, parameter in network.named_parameters() if path in frozen]


def _matches_of(recipe: Recipe, key: str, paths: Sequence[str], pattern: str) -> set[str]:
    matches = matching_paths(paths, pattern)
    if not matches:
        layers = ", ".join(dict.fromkeys(path.partition(".")[0] for path in paths))
        raise recipe.error(key, f"'{pattern}' matches nothing in: {layers}.")
    return matches


def halve_frozen(network: Any, frozen: Sequence[Any], recipe: Recipe) -> None:
    """Keep the frozen matrices of the network's blocks in the precision that they are used in.

    Mixed precision would round them in every pass, and hold that copy too, so no result changes.
    A user's task is scored in fp32, and so keeps its weights as they are.
    """
    precision = recipe.train.precision
    is_mixed = precision in HALF_TYPES and device.current().computes_in(precision)
    if recipe.has_own_task or not is_mixed:
        return
    identities = {id(parameter) for parameter in frozen}
    matrices = [
        layer.weight
        for path, layer in network.named_sublayers()
        if isinstance(layer, Linear) and "blocks" in path.split(".")
        if id(layer.weight) in identities
    ]
    for matrix in matrices:
        halve(matrix, HALF_TYPES[precision], is_saved=rank() == 0)
    if matrices:
        log.info("The device holds %d frozen matrices in %s.", len(matrices), precision)


def matching_paths(paths: Sequence[str], pattern: str) -> set[str]:
    """A pattern matches a path, or the path of a layer that holds it."""
    return {*fnmatch.filter(paths, pattern), *fnmatch.filter(paths, f"{pattern}.*")}


def _add_lora(network: Any, recipe: Recipe, lora: LoraSettings, skipped: set[str]) -> None:
    linear = {
        path: layer
        for path, layer in network.named_sublayers()
        if isinstance(layer, paddle.nn.Linear) and f"{path}.weight" not in skipped
    }
    chosen: set[str] = set()
    for pattern in lora.layers:
        matches = matching_paths(list(linear), pattern)
        if not matches:
            choices = abridge(list(linear), 8) or "none"
            problem = f"'{pattern}' matches no linear layer that is trained. There are: {choices}."
            raise recipe.error("train.lora.layers", problem)
        chosen |= matches
    randomness.reseed(recipe.seed, "lora")
    for path in sorted(chosen):
        add_adapter(linear[path], lora.rank, lora.alpha or 2 * lora.rank)
    log.info("Added LoRA of rank %d to %d layers, and froze the rest.", lora.rank, len(chosen))
