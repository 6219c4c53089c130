"""Reads a recipe and checks all of it, before any work is done."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import create_model

from ..checkpoint.direction import Mode
from ..checkpoint.run_folder import CONFIG
from ..config.document import Document, Layer
from ..config.section import CheckedSection, Section
from ..config.unknown_keys import describe_unknown_key
from ..config.yaml_reader import parse_yaml
from ..errors import InputError
from ..models.table import MODELS, settings_by_name
from ..pretrained.paddlespeech.model_types import U2, file_type_of
from ..pretrained.settings import ConvertedFormat
from ..schema import Recipe
from ..tasks.base import Task
from ..training.optimizers.schedules import SCHEDULES
from ..training.optimizers.settings import OPTIMIZERS
from . import catalogue
from .migration import migrate
from .task_building import create_task, spec_for
from .task_lookup import TASK_FOLDER, TASKS, find_task

STORED = "stored"  # the name of a layer of stored values, which are not the user's own


def load_recipe(
    name: str | None,
    overrides: Sequence[str] = (),
    corpus: str | None = None,
    kinds: tuple[str, ...] = ("recipes",),
) -> Recipe:
    """A built-in recipe or a YAML file, with `--set` and `--corpus` laid over it.

    Without a name, the recipe has data settings and no model. `kinds` are the folders in which a
    built-in name is looked up.
    """
    document = Document(name or "--set")
    if name:
        document.add_file(catalogue.find(name, kinds=kinds), catalogue.find_parent)
        layers = [replace(layer, values=migrate(layer.values, False)) for layer in document.layers]
        document = Document(name, layers)
        if model_type := file_type_of(document.values):
            cure = f"'paddlespeech-ckpt recipes {name}' prints our equivalent"
            if model_type != U2:
                cure = "To start from a model of PaddleSpeech, name its folder in model.pretrained"
            raise InputError(f"{name} is a file for a '{model_type}', not a recipe. {cure}.")
    for override in overrides:
        document.add_override(override)
    if corpus:
        document.add(Layer({"data": {"corpus_dir": corpus}}, lambda key: "--corpus", Path.cwd()))
    document = _with_pretrained_keys(document)
    return parse_recipe(document, find_task(document) if name else Task)


def _with_pretrained_keys(document: Document) -> Document:
    """Put the keys that a pretrained model sets above the built-in configs, and below the rest."""
    model = document.section("model")
    spec = MODELS.get(str(model.get("name")).lower())
    name = model.get("pretrained")
    if not (spec and isinstance(spec.pretrained, ConvertedFormat) and isinstance(name, str)):
        return document
    try:
        folder = document.origin("model", "pretrained").folder
        source = spec.pretrained.open(name, model.get("revision"), folder)
        is_that_model = source.model_type == spec.pretrained.model_type
        keys = spec.pretrained.recipe_keys(source) if is_that_model else {}
    except InputError:
        return document  # A new run reports this later. A resumed run has the keys stored.
    implied = Layer(keys, lambda key: str(source.config_file), Path.cwd(), STORED)
    return Document(document.name, sorted([*document.layers, implied], key=_is_above_pretrained))


def _is_above_pretrained(layer: Layer) -> bool:
    """A built-in recipe that names a pretrained model means its other keys, as a user does."""
    return not layer.builtin or bool((layer.values.get("model") or {}).get("pretrained"))


def stored_values(files: Mapping[str, bytes]) -> dict[str, Any]:
    """The values in the `config.yaml` of a checkpoint or a bundle."""
    return migrate(parse_yaml(files[CONFIG].decode(), CONFIG)[0], is_stored=True)


def stored_recipe(
    files: Mapping[str, bytes], folder: Path, overrides: Sequence[str] = ()
) -> Recipe:
    """The recipe in the `files` of a checkpoint or a bundle, which lies in `folder`."""
    place = str(folder / CONFIG)
    document = Document(place, [Layer(stored_values(files), lambda key: place, Path.cwd(), STORED)])
    for override in overrides:
        document.add_override(override)
    return parse_recipe(document, find_task(document, files.get(TASK_FOLDER), folder))


def stored_task(recipe: Recipe, files: Mapping[str, bytes], with_network: bool = True) -> Task:
    """`create_task`, with the assets in the `files` of a checkpoint or a bundle."""
    spec = spec_for(find_task(recipe.document), recipe.model)
    return create_task(recipe, spec.load_assets(recipe, files), with_network)


def parse_recipe(document: Document, task_class: type[Task]) -> Recipe:
    """Validate a document. The model decides which keys `data:` has, and which sections exist."""
    is_custom = str(document.values.get("task") or "asr") not in TASKS

    def own_keys(values: Mapping[str, Any], schema: type[Section], *at: str) -> dict[str, Any]:
        """A custom task may extend a built-in config, and has no use for some of its keys."""
        return {
            key: value
            for key, value in values.items()
            if key in schema.model_fields or not (is_custom and document.is_builtin(*at, key))
        }

    def parse(name: str, schema: type[Section]) -> Section:
        return document.parse(schema, own_keys(document.section(name), schema, name), name)

    model_keys = task_class.Model or settings_by_name(task_class.kind)
    if isinstance(model_keys, Mapping):
        model = document.parse_variant(model_keys, "model")
    else:
        model = parse("model", model_keys)
    spec = spec_for(task_class, model)
    schema = schema_with(*spec.sections.items())
    values = own_keys(document.values, schema)
    if unknown := [key for key in values if key not in schema.model_fields]:
        keys = [*schema.model_fields, "extends"]
        raise document.error(unknown[0], describe_unknown_key(unknown[0], keys))
    sections = {
        "model": model,
        "data": parse("data", spec.data),
        "optimizer": document.parse_variant(OPTIMIZERS, "optimizer"),
        "schedule": document.parse_variant(SCHEDULES, "schedule"),
        **{name: parse(name, section) for name, section in spec.sections.items()},
    }
    headings = {key: value for key, value in values.items() if value is not None}
    recipe = document.parse(schema, headings | sections)
    recipe._document = document
    _check(recipe)
    metric = recipe.checkpoint.metric or task_class.metric_for(recipe)
    return recipe.with_values("checkpoint", metric=metric, mode=_mode_of(metric, recipe))


def _mode_of(metric: str, recipe: Recipe) -> Mode | None:
    """`checkpoint.mode`, unless it was set beside another metric."""
    if recipe.checkpoint.mode:
        document = recipe.document
        layer = document.layers[document.origin("checkpoint", "mode").layer - 1]
        if layer.values["checkpoint"].get("metric") in (None, metric):
            return recipe.checkpoint.mode
    return None


def _check(recipe: Recipe) -> None:
    for _, section in recipe:
        if isinstance(section, CheckedSection):
            section.check(recipe)


@functools.cache
def schema_with(*sections: tuple[str, type]) -> type[Recipe]:
    fields: dict[str, Any] = {name: (section, ...) for name, section in sections}
    return create_model("Recipe", __base__=Recipe, **fields)
