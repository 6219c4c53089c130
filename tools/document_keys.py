"""Print docs/reference/keys.md from the recipe's schema.

python tools/document_keys.py > docs/reference/keys.md
"""

import json
from collections.abc import Iterator, Mapping
from typing import Literal, get_args, get_origin

from pydantic import BaseModel

from paddlespeech_ckpt.data.corpora import CORPORA
from paddlespeech_ckpt.data.settings import DataSettings
from paddlespeech_ckpt.models.table import MODELS, settings_by_name
from paddlespeech_ckpt.schema import CheckpointSettings, Recipe, TrainSettings
from paddlespeech_ckpt.tasks.tts.settings import JudgeSettings
from paddlespeech_ckpt.training.optimizers.schedules import SCHEDULES, Schedule
from paddlespeech_ckpt.training.optimizers.settings import OPTIMIZERS, OptimizerSettings

Schema = type[BaseModel]


def rows(schema: Schema, shared: Schema | None, prefix: str = "") -> Iterator[str]:
    """Table rows for the keys of `schema` that `shared` has not listed already."""
    for name, field in schema.model_fields.items():
        listed = shared.model_fields.get(name) if shared else None
        if listed and listed.description == field.description:
            continue
        default = field.default
        if field.description:
            shown = json.dumps(default, default=str).strip('"')
            choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
            among = f" One of {', '.join(f'`{choice}`' for choice in choices)}." if choices else ""
            shown = "see below" if isinstance(default, BaseModel) else f"`{shown}`"
            shown = "required" if field.is_required() else shown
            yield f"| `{prefix}{name}` | {shown} | {field.description}{among} |"
        if isinstance(default, BaseModel) and schema is not Recipe:
            yield from rows(type(default), None, f"{prefix}{name}.")


def section(title: str, schema: Schema, shared: Schema | None = None) -> str:
    body = list(rows(schema, shared))
    table = (
        ["| Key | Default | Meaning |", "|---|---|---|", *body] if body else ["No further keys."]
    )
    return "\n".join([f"## {title}", "", *table, ""])


def choices(title: str, schemas: Mapping[str, Schema], shared: Schema | None = None) -> list[str]:
    return [
        section(f"{title}, `name: {name}`" + " (the default)" * (number == 0), schema, shared)
        for number, (name, schema) in enumerate(schemas.items())
    ]


def has_own_keys(schema: type) -> bool:
    return bool(vars(schema).get("__annotations__"))


def default_models() -> str:
    tasks = dict.fromkeys(spec.task for spec in MODELS.values())
    names = {task: ", ".join(f"`{name}`" for name in settings_by_name(task)) for task in tasks}
    lists = "; ".join(f"`{task}` has {listed}" for task, listed in names.items())
    return f"## Models\n\n`model.name` chooses one, by default a task's first: {lists}.\n"


def page() -> str:
    parts = [
        "# Recipe keys\n\nGenerated from the schema by `tools/document_keys.py`. "
        "[Recipes](../guides/train.md) explains `extends`, and how files combine.\n",
        section("Top level", Recipe),
        section("`train`", TrainSettings),
        section("`checkpoint`", CheckpointSettings),
        section("`data`", DataSettings),
        f"The known corpora: {', '.join(f'`{name}`' for name in CORPORA)}.\n",
        section("`optimizer`", OptimizerSettings),
        *choices("`optimizer`", OPTIMIZERS, OptimizerSettings),
        section("`schedule`", Schedule),
        *choices("`schedule`", SCHEDULES, Schedule),
        section("`judge`, for a voice", JudgeSettings),
        default_models(),
    ]
    # Models that share the keys of a section share its table.
    users: dict[tuple[str, Schema], list[str]] = {}
    for name, spec in MODELS.items():
        for key, schema in {"model": spec.settings, "data": spec.data, **spec.sections}.items():
            documented = next(base for base in schema.__mro__ if has_own_keys(base))
            users.setdefault((key, schema if key == "data" else documented), []).append(name)
    for (key, keys), names in users.items():
        title = f"`{key}` for {' and '.join(f'`{name}`' for name in names)}"
        parts.append(section(title, keys, DataSettings if key == "data" else None))
    return "\n".join(parts)


if __name__ == "__main__":
    print(page(), end="")
