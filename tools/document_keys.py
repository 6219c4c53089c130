"""Print docs/reference/keys.md from the recipe's schema.

python tools/document_keys.py > docs/reference/keys.md
"""

import json
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from paddlespeech_ckpt.data.corpora import CORPORA
from paddlespeech_ckpt.data.settings import DataSettings
from paddlespeech_ckpt.models.table import MODELS, settings_by_name
from paddlespeech_ckpt.schema import CheckpointSettings, Recipe, TrainSettings
from paddlespeech_ckpt.tasks.tts import JudgeSettings
from paddlespeech_ckpt.training.optimizers.schedules import SCHEDULES, Schedule
from paddlespeech_ckpt.training.optimizers.settings import OPTIMIZERS, OptimizerSettings

Schema = type[BaseModel]

INTRODUCTION = """\
# Recipe keys

`tools/document_keys.py` generates this page from the schema. Each key is shown with its default,
which a config may replace. [Training](../guides/train.md) says how files combine.
"""


class Key(NamedTuple):
    name: str
    meaning: str


def default_of(field: FieldInfo) -> str | None:
    """The default as a recipe would give it, or None for a group of keys."""
    if field.is_required():
        return "REQUIRED"
    if isinstance(field.default, BaseModel):
        return None
    return json.dumps(field.default, default=str).strip('"')


def meaning_of(field: FieldInfo) -> str:
    """The key's description, with its choices unless the description or the default names all."""
    description = field.description or ""
    choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
    if all(f"`{choice}`" in description or choice == field.default for choice in choices):
        return description
    return f"{description} One of {quoted(list(choices))}."


def keys_of(schema: Schema, prefix: str = "") -> Iterator[tuple[Key, str | None]]:
    """Each described key of `schema` and of the groups in it, with its default."""
    for name, field in schema.model_fields.items():
        if field.description:
            yield Key(prefix + name, meaning_of(field)), default_of(field)
        if isinstance(field.default, BaseModel) and schema is not Recipe:
            yield from keys_of(type(field.default), f"{prefix}{name}.")


def quoted(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def line(key: Key, defaults: Mapping[str, str | None]) -> str:
    """One key. `defaults` has its default for each choice of `name` that takes it."""
    first = next(iter(defaults.values()))
    shown = key.name if first is None else f"{key.name}={first}"
    others = [f"`{name}` has {value}." for name, value in defaults.items() if value != first]
    return " ".join([f"- `{shown}`: {key.meaning}", *others])


def section(title: str, schema: Schema) -> str:
    lines = [line(key, {"": default}) for key, default in keys_of(schema)]
    return "\n".join([f"## {title}", "", *lines, ""])


def keys_by_choice(schemas: Mapping[str, Schema], shared: Schema | None = None) -> str:
    """The keys that `shared` lacks, each once, under the names of the choices that take it."""
    listed = dict(keys_of(shared)) if shared else {}
    defaults: dict[Key, dict[str, str | None]] = {}
    for name, schema in schemas.items():
        for key, default in keys_of(schema):
            if key not in listed:
                defaults.setdefault(key, {})[name] = default

    groups: dict[str, list[str]] = {}
    for key, by_name in defaults.items():
        groups.setdefault(quoted(list(by_name)), []).append(line(key, by_name))
    parts = ["\n".join([f"### For {names}", "", *lines, ""]) for names, lines in groups.items()]
    return "\n".join(parts)


def section_with_choices(title: str, shared: Schema, schemas: Mapping[str, Schema]) -> str:
    names = f"`name` is one of {quoted(list(schemas))}, by default the first.\n"
    return "\n".join([section(title, shared), names, keys_by_choice(schemas, shared)])


def model_names() -> str:
    tasks = dict.fromkeys(spec.task for spec in MODELS.values())
    lists = "; ".join(f"`{task}` has {quoted(list(settings_by_name(task)))}" for task in tasks)
    return f"## `model`\n\n`name` chooses one, by default a task's first: {lists}.\n"


def model_sections() -> Iterator[str]:
    """The sections that only some models have, such as `decode`."""
    titles = dict.fromkeys(title for spec in MODELS.values() for title in spec.sections)
    for title in titles:
        schemas = {
            name: spec.sections[title] for name, spec in MODELS.items() if title in spec.sections
        }
        yield f"## `{title}`\n\n{keys_by_choice(schemas)}"


def page() -> str:
    parts = [
        INTRODUCTION,
        section("Top level", Recipe),
        section("`train`", TrainSettings),
        section("`checkpoint`", CheckpointSettings),
        section_with_choices("`optimizer`", OptimizerSettings, OPTIMIZERS),
        section_with_choices("`schedule`", Schedule, SCHEDULES),
        section("`data`", DataSettings),
        f"The known corpora are {quoted(list(CORPORA))}.\n",
        keys_by_choice({name: spec.data for name, spec in MODELS.items()}, DataSettings),
        model_names(),
        keys_by_choice({name: spec.settings for name, spec in MODELS.items()}),
        *model_sections(),
        section("`judge`, for a voice", JudgeSettings),
    ]
    return "\n".join(parts)


if __name__ == "__main__":
    print(page(), end="")
