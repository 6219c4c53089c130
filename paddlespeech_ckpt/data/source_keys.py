"""What `data.train`, `data.dev` and `data.test` take: one source, or several."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator

from ..config.section import Section
from ..storage import Location, is_url
from ..text.settings import language_code

Source = Path | Location  # a Location only for a URL

_LARGEST_WEIGHT = 1000


def as_source(value: object) -> Source:
    """Return a path or a URL as a `Source`. Raises ValueError for anything else."""
    if isinstance(value, Location | Path):
        return value
    if not isinstance(value, str):
        raise ValueError("write a path, or a URL such as s3://bucket/shards")
    return Location(value) if is_url(value) else Path(value)


def location_of(source: Source) -> Location:
    return source if isinstance(source, Location) else Location(os.path.abspath(source))


class WeightedSource(Section):
    source: Annotated[Source, PlainValidator(as_source)]
    weight: float = 1
    language: str | None = None  # of the rows that name none


def _one_or_weighted(value: Any) -> Source | tuple[WeightedSource, ...] | None:
    if not isinstance(value, list | tuple | Mapping):
        return None if value is None else as_source(value)
    if isinstance(value, Mapping) or not value:
        raise ValueError("write a source, or a list such as [a, {source: b, weight: 2}]")
    return tuple(map(_weighted, value))


def _weighted(entry: Any) -> WeightedSource:
    values = dict(entry) if isinstance(entry, Mapping | WeightedSource) else {"source": entry}
    if "source" not in values or values.keys() - {"source", "weight", "language"}:
        raise ValueError(
            "write each entry as a source, or as {source: ..., weight: 2, language: es}"
        )
    weight = values.get("weight", 1)
    if type(weight) not in (int, float) or not 0 < weight <= _LARGEST_WEIGHT:
        raise ValueError(f"write each weight as a number above 0, up to {_LARGEST_WEIGHT}")
    language = language_code(values.get("language"))
    return WeightedSource(source=as_source(values["source"]), weight=weight, language=language)


def _one_or_named(value: Any) -> Source | dict[str, Source | WeightedSource] | None:
    if not isinstance(value, list | tuple | Mapping):
        return None if value is None else as_source(value)
    if not isinstance(value, Mapping):
        raise ValueError("give each set a name, as in {clean: a.jsonl, noisy: b.jsonl}")
    if value.keys() == {"source", "language"}:
        raise ValueError("give the set a name, as in {spanish: {source: a.jsonl, language: es}}")
    if not all(re.fullmatch(r"[\w-]+", str(name)) for name in value):
        raise ValueError("write the sets' names with letters, digits, '-' and '_' only")
    # A null takes away a set that an extended recipe has named.
    return {str(name): _named_set(v) for name, v in value.items() if v is not None} or None


def _named_set(entry: Any) -> Source | WeightedSource:
    if isinstance(entry, WeightedSource):
        return entry
    if not isinstance(entry, Mapping):
        return as_source(entry)
    if "source" not in entry or entry.keys() - {"source", "language"}:
        raise ValueError("write each set as a source, or as {source: ..., language: es}")
    return _weighted(entry)


def _dump(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_dump(entry) | {"weight": entry.weight} for entry in value]
    if isinstance(value, WeightedSource):
        language = {"language": value.language} if value.language else {}
        return {"source": _dump(value.source)} | language
    if isinstance(value, dict):
        return {name: _dump(source) for name, source in value.items()}
    return str(value) if isinstance(value, Location) else value


TrainingSources = Annotated[
    Source | tuple[WeightedSource, ...] | None,
    PlainValidator(_one_or_weighted),
    PlainSerializer(_dump),
]
NamedSources = Annotated[
    Source | dict[str, Source | WeightedSource] | None,
    PlainValidator(_one_or_named),
    PlainSerializer(_dump),
]
