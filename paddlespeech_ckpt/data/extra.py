"""A listing's other columns, in a form that is small enough for millions of rows."""

import functools
import json
from collections.abc import Iterator, Mapping
from typing import Any

# Built-in voices read these two, so they count as a part of the text.
PHONE_COLUMNS = ("phones", "durations")


class Extra(Mapping[str, Any]):
    """The columns of one row. Rows share their names, and a row's values are one JSON text."""

    __slots__ = ("_names", "_values")

    def __init__(self, names: tuple[str, ...], values: str) -> None:
        self._names = names
        self._values = values

    def __getitem__(self, name: str) -> Any:
        if name not in self._names:
            raise KeyError(f"{name!r} is not among the row's other columns, {list(self._names)}")
        return json.loads(self._values)[self._names.index(name)]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return repr(dict(self))


def extra_of(columns: Mapping[str, Any]) -> Extra:
    """Return `columns` as an `Extra`. Bytes become None, and a date or the like becomes text."""
    if not columns:
        return NO_EXTRA
    names = _shared(tuple(columns))
    return _shared_extra(names, _ENCODER.encode(list(columns.values())))


def phone_columns(extra: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return the phones and their durations, or None if `extra` has neither."""
    return {name: extra[name] for name in PHONE_COLUMNS if name in extra} or None


def own_columns(extra: Mapping[str, Any]) -> dict[str, Any]:
    """Return the columns that only a user's own task reads, sorted by name."""
    return {name: extra[name] for name in sorted(extra) if name not in PHONE_COLUMNS}


def _as_json_value(value: object) -> str | None:
    return None if isinstance(value, bytes) else str(value)


@functools.lru_cache(maxsize=256)
def _shared(names: tuple[str, ...]) -> tuple[str, ...]:
    return names


_ENCODER = json.JSONEncoder(separators=(",", ":"), default=_as_json_value)
_shared_extra = functools.lru_cache(maxsize=4096)(Extra)  # Rows with the same label share one.
NO_EXTRA = Extra((), "[]")
