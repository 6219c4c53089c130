"""Merges YAML files and `--set` flags into one document, and records each key's origin."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from ..errors import InputError, suggest
from ..files import native_path
from ..redaction import remember_secrets, without_credentials
from ..storage import was_url
from .unknown_keys import describe_unknown_key
from .yaml_reader import MAX_DEPTH, Key, parse_yaml, read_yaml

Model = TypeVar("Model", bound=BaseModel)


@dataclass(frozen=True)
class Origin:
    place: str  # "file:line", or a command-line flag
    folder: Path  # what a relative path is relative to
    layer: int  # later layers override earlier ones


@dataclass(frozen=True)
class Layer:
    """The values of one file, or of one flag."""

    values: dict[str, Any]
    place: Callable[[Key], str]  # where a key stands, for messages
    folder: Path  # what a relative path is relative to
    builtin: str | None = None  # the name of the built-in file; None for what the user wrote


class Located(NamedTuple):
    path: Path
    builtin: str | None  # the name that it was found by, if it is a built-in file


class Document:
    def __init__(self, name: str, layers: Iterable[Layer] = ()) -> None:
        self.name = name
        self.values: dict[str, Any] = {}
        self._origins: dict[Key, Origin] = {(): Origin(name, Path.cwd(), 0)}
        self.layers: list[Layer] = []
        for layer in layers:
            self.add(layer)

    def add_file(
        self,
        file: Located,
        find_parent: Callable[[str, Path], Located],
        children: tuple[Path, ...] = (),
    ) -> None:
        """Merge a file into the document, after the chain of files that it `extends`."""
        path = file.path
        values, lines = read_yaml(path)
        if not isinstance(values, dict):
            raise InputError(f"{path}:1: a recipe is a list of 'key: value' lines.")
        name = values.pop("extends", None)
        if name is not None:
            place = f"{path}:{lines.get(('extends',), 1)}"
            chain = (*children, path.resolve())
            try:
                parent = find_parent(str(name), path.parent)
            except InputError as error:
                raise InputError(f"{place}: extends: {error}") from None
            if parent.path.resolve() in chain:
                cycle = " -> ".join(link.name for link in (*chain, parent.path))
                raise InputError(f"{place}: 'extends' forms a cycle: {cycle}. Remove one link.")
            if len(chain) > MAX_DEPTH:
                raise InputError(f"{place}: more than {MAX_DEPTH} files extend one another.")
            self.add_file(parent, find_parent, chain)
        folder = path.absolute().parent
        self.add(Layer(values, lambda key: f"{path}:{lines.get(key, 1)}", folder, file.builtin))

    def add_override(self, override: str) -> None:
        """Merge one `KEY=VALUE` from the command line into the document."""
        place = f"--set {without_credentials(override)}"
        dotted, equals, text = override.partition("=")
        key = dotted.strip().split(".")
        if not equals or not all(key) or len(key) > MAX_DEPTH:
            raise InputError(f"{place}: write KEY=VALUE, such as optimizer.lr=1e-3.")
        value, _ = parse_yaml(text, place)
        for name in reversed(key):
            value = {name: value}
        self.add(Layer(value, lambda key: place, Path.cwd()))

    def add(self, layer: Layer) -> None:
        """Merge a layer into the document. Mappings are merged, and other values are replaced."""
        self.layers.append(layer)
        _remember_secrets_in(layer.values)

        def merge(old: dict[str, Any], new: dict[str, Any], at: Key) -> None:
            for name, value in new.items():
                key = (*at, name)
                self._origins[key] = Origin(layer.place(key), layer.folder, len(self.layers))
                if isinstance(value, dict):
                    if not isinstance(old.get(name), dict):
                        old[name] = {}
                    merge(old[name], value, key)
                elif value is not None or at or name not in old:  # a bare heading changes nothing
                    old[name] = value

        merge(self.values, layer.values, ())

    def origin(self, *key: str) -> Origin:
        """Return where `key` was set, or else where its nearest enclosing section was set."""
        while key not in self._origins:
            key = key[:-1]
        return self._origins[key]

    def is_builtin(self, *key: str) -> bool:
        """Whether a key was last set by a built-in file, and not by the user."""
        layer = self.origin(*key).layer
        return bool(layer and self.layers[layer - 1].builtin)

    def error(self, dotted: str, problem: str) -> InputError:
        """Return an error that names the key `dotted` and the place where it was set."""
        place = self.origin(*dotted.split(".")).place
        return InputError(f"{place}: {dotted}: {problem}")

    def section(self, name: str) -> dict[str, Any]:
        values = self.values.get(name)
        if not isinstance(values, dict | None):
            raise self.error(name, f"expected 'key: value' lines below it, not {values!r}.")
        return values or {}

    def parse(self, schema: type[Model], values: Mapping[str, Any], *at: str) -> Model:
        """Validate `values`, found under the key `at`, and make the paths in them absolute."""
        try:
            parsed = schema.model_validate(values)
        except ValidationError as failure:
            raise self._explain(failure, schema, at) from None
        # A value that is a section already has been through this.
        new = {
            name: getattr(parsed, name)
            for name in parsed.model_fields_set
            if not isinstance(values.get(name), BaseModel)
        }
        return parsed.model_copy(update=self._with_absolute_paths(new, *at))

    def parse_variant(self, table: Mapping[str, type[Model]], section: str) -> Model:
        """Validate a section with the schema that its `name` selects, by default the first."""
        values = self.section(section)
        name = str(values.get("name", next(iter(table)))).lower()
        if name not in table:
            raise self.error(f"{section}.name", f"unknown name '{name}'. {suggest(name, table)}")
        # Keys inherited from before the name was changed belong to another variant.
        named = self.origin(section, "name").layer if "name" in values else 0
        kept = {
            key: value
            for key, value in values.items()
            if key in table[name].model_fields or self.origin(section, key).layer >= named
        }
        return self.parse(table[name], kept | {"name": name}, section)

    def _with_absolute_paths(self, value: Any, *key: str) -> Any:
        if isinstance(value, Path):
            return self._absolute(value, *key)
        if type(value) is tuple:
            return tuple(self._with_absolute_paths(item, *key) for item in value)
        if isinstance(value, dict):
            return {name: self._with_absolute_paths(v, *key, name) for name, v in value.items()}
        if not isinstance(value, BaseModel):
            return value
        # Only what was set is updated, because `model_copy` marks an updated key as set.
        given = {name: getattr(value, name) for name in value.model_fields_set}
        return value.model_copy(update=self._with_absolute_paths(given, *key))

    def _absolute(self, path: Path, *key: str) -> Path:
        if was_url(path):
            problem = "a URL will not do here. Copy what it names to a disk, and give that path."
            raise self.error(".".join(key), problem)
        text = str(path).replace("\\", "/")
        if re.search("[\0-\x1f\ud800-\udc7f\udd00-\udfff]", text):
            problem = f"{text!r} is not a valid path. Put a path with backslashes in single quotes."
            raise self.error(".".join(key), problem)
        origin = self.origin(*key)
        text = text if origin.place.startswith("--") else native_path(text)
        return Path(os.path.abspath(origin.folder / os.path.expanduser(text)))

    def _explain(self, failure: ValidationError, schema: type[BaseModel], at: Key) -> InputError:
        # A misspelt key also leaves a required one missing; the misspelling is the cause.
        error = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
        key = tuple(map(str, error["loc"]))
        if error["type"] == "extra_forbidden":
            problem = describe_unknown_key(key[-1], _sibling_keys(schema, key))
        elif error["type"] == "missing":
            problem = "this key is required."
        else:
            message = (
                error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
            )
            if error["type"] == "model_type":
                message = "expected 'key: value' lines below it"
            value = without_credentials(repr(error["input"]))
            problem = f"{value:.80} will not do: {message}." if key else f"{message}."
        return self.error(".".join((*at, *key)), problem)


def _remember_secrets_in(value: Any) -> None:
    if isinstance(value, str):
        remember_secrets(value)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _remember_secrets_in(item)


def _sibling_keys(schema: type[BaseModel], key: Key) -> list[str]:
    """Return the valid keys of the section that contains `key`."""
    for name in key[:-1]:
        if field := schema.model_fields.get(name):
            kinds = (field.annotation, *get_args(field.annotation))
            schema = next((kind for kind in kinds if hasattr(kind, "model_fields")), schema)  # type: ignore[assignment]
    return list(schema.model_fields)


def flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield every setting as a pair of its dotted key and its value."""
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def unflatten(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Turn dotted keys back into nested mappings. This is the inverse of `flatten`."""
    values: dict[str, Any] = {}
    for dotted, value in settings.items():
        *sections, name = dotted.split(".")
        inner = values
        for section in sections:
            inner = inner.setdefault(section, {})
        inner[name] = value
    return values
