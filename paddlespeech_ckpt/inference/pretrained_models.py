"""Starts a run from a pretrained model, or opens one untuned."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..checkpoint.folder import is_checkpoint
from ..checkpoint.store import Store
from ..errors import InputError, abridge
from ..models.table import MODELS
from ..pretrained.hub.adapter import ADAPTER_CONFIG
from ..pretrained.hub.source import CONFIG, Source, is_hub_name
from ..pretrained.paddlespeech.source import PaddleSpeechSource, is_paddlespeech_model
from ..pretrained.piper.source import PiperSource, is_piper_voice
from ..pretrained.settings import PREFIX, AnySource, open_named, open_source
from ..recipe.loading import load_recipe
from ..recipe.task_building import create_task
from ..tasks.base import Task
from ..terminal import log


def names_a_pretrained_model(path: Path) -> bool:
    """Whether a command's MODEL is what `model.pretrained` takes, and not one of ours."""
    if (path / CONFIG).is_file() or (path / ADAPTER_CONFIG).is_file() or is_hub_name(str(path)):
        return True
    # A run of ours may have gone on from PaddleSpeech's checkpoints, in their folder.
    is_ours = path.is_dir() and (is_checkpoint(path) or bool(Store(path).records()))
    return not is_ours and (is_paddlespeech_model(path) or is_piper_voice(str(path)))


def untuned_task(name: str, overrides: Sequence[str] = ()) -> Task:
    """The task that uses a pretrained model as it is, with the built-in config for its type."""
    source = open_named(name)
    model_type = source.model_type
    formats = {key: spec.pretrained for key, spec in MODELS.items() if spec.pretrained}
    known = {kind: key for key, form in formats.items() for kind in form.model_types}
    if model_type not in known:
        raise InputError(
            f"{name} is a model of the type '{model_type}', which is not supported. The "
            f"supported types are {', '.join(known)}."
        )
    spec = MODELS[known[model_type]]
    own = formats[known[model_type]].untuned_settings(source)
    settings = [f"model.pretrained={json.dumps(name)}", *own, *overrides]
    recipe = load_recipe(f"{spec.task}/{known[model_type]}", settings, kinds=("configs",))
    assets = dataclasses.replace(spec.learn_assets(recipe, ()), is_untuned=True)
    return create_task(recipe, assets)


def leaves_fresh_weights(task: Task) -> bool:
    """Whether any weight of the task's network may keep its fresh value, and so must be drawn."""
    weights = _converted(task, open_source(task.recipe, task.assets.pretrained_files))
    lacks_rows = any(name not in weights for name in task.named_rows)
    return bool(lacks_rows or task.new_layers or _changed_tables(task))


def load_pretrained_weights(task: Task, network: Any) -> None:
    """Give a fresh network the weights of `model.pretrained`. Every tensor is accounted for."""
    from ..devices.weights import load_weights, weights_of
    from ..tasks.named_rows import follow_names

    source = open_source(task.recipe, task.assets.pretrained_files)
    config = source.config_file.name
    weights = _converted(task, source)
    follow_names(network, weights, task, _changed_tables(task))
    live = weights_of(network)
    may_be_new = (*task.named_rows, *task.new_layers)
    new = [name for name in live if name.startswith(may_be_new) and name not in weights]
    load_weights(
        network,
        weights | {name: live[name].numpy() for name in new},
        f"the weights of {source.name} do not fit its {config}",
        "Download it again, or name another model.",
    )
    if task.assets.is_untuned:  # What it lacks, only training would use.
        return
    log.info("Loaded all %d tensors that the pretrained model has.", len(weights))
    if new:
        log.info("As expected, the others are left new: %s.", abridge(new, 3))
    if not isinstance(source, Source):
        _load_auxiliary_networks(task, source)


def _converted(task: Task, source: AnySource) -> dict[str, Any]:
    try:
        return task.from_pretrained(source.read_weights())
    except KeyError as error:
        config = source.config_file.name
        problem = f"{source.name} has no tensor {error}. Is its {config} the right one?"
        raise task.recipe.error("model.pretrained", problem) from None


def _changed_tables(task: Task) -> dict[str, Any]:
    from ..tasks.named_rows import changed_tables

    old = {name.removeprefix(PREFIX): data for name, data in task.assets.pretrained_files.items()}
    return changed_tables(old, task)


def _load_auxiliary_networks(task: Task, source: PaddleSpeechSource | PiperSource) -> None:
    """Training can do without their weights, so a network that does not fit stays new."""
    from ..devices.weights import load_weights

    for name, network in task.auxiliary_networks().items():
        foreign = source.read_auxiliary(name)
        if foreign is None:
            continue  # Such a file never has it.
        weights = task.from_pretrained(foreign)
        try:
            load_weights(network, weights, f"{source.name} has no such {name}", "It is left new.")
        except InputError as error:
            log.warning("%s", error)
        else:
            log.info("Loaded %d tensors of the %s.", len(weights), name)
