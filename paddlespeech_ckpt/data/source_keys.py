"""What `data.train`, `data.dev` and `data.test` take: one source, or several."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator

from ..config.section import Section
from ..storage import Location, is_url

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


def _one_or_weighted(value: Any) -> Source | tuple[WeightedSource, ...] | None:
    if not isinstance(value, list | tuple | Mapping):
        return None if value is None else as_source(value)
    if isinstance(value, Mapping) or not value:
        raise ValueError("write a source, or a list such as [a, {source: b, weight: 2}]")
    return tuple(map(_weighted, value))


def _weighted(entry: Any) -> WeightedSource:
    values = dict(entry) if isinstance(entry, Mapping | WeightedSource) else {"source": entry}
    if "source" not in values or values.keys() - {"source", "weight"}:
        raise ValueError("write each entry as a source, or as {source: ..., weight: 2}")
    weight = values.get("weight", 1)
    if type(weight) not in (int, float) or not 0 < weight <= _LARGEST_WEIGHT:
        raise ValueError(f"write each weight as a number above 0, up to {_LARGEST_WEIGHT}")
    return WeightedSource(source=as_source(values["source"]), weight=weight)


def _one_or_named(value: Any) -> Source | dict[str, Source] | None:
    if not isinstance(value, list | tuple | Mapping):
        return None if value is None else as_source(value)
    if not isinstance(value, Mapping):
        raise ValueError("give each set a name, as in {clean: a.jsonl, noisy: b.jsonl}")
    if not all(re.fullmatch(r"[\w-]+", str(name)) for name in value):
        raise ValueError("write the sets' names with letters, digits, '-' and '_' only")
    # A null takes away a set that an extended recipe has named.
    return {str(name): as_source(v) for name, v in value.items() if v is not None} or None


def _dump(value: Any) -> Any:
    if isinstance(value, tuple):
        return [{"source": _dump(entry.source), "weight": entry.weight} for entry in value]
    if isinstance(value, dict):
        return {name: _dump(source) for name, source in value.items()}
    return str(value) if isinstance(value, Location) else value


TrainingSources = Annotated[
    Source | tuple[WeightedSource, ...] | None,
    PlainValidator(_one_or_weighted),
    PlainSerializer(_dump),
]
NamedSources = Annotated[
    Source | dict[str, Source] | None, PlainValidator(_one_or_named), PlainSerializer(_dump)
]
