"""The settings by which a listing is read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ...files import cache_home
from ..column_names import Role, TimeUnit


@dataclass(frozen=True)
class Rules:
    """The `data:` keys of the same names."""

    encoding: str | None = None
    columns: Mapping[Role, int | str | None] = field(default_factory=dict)
    time_unit: TimeUnit | None = None
    audio_dir: Path | None = None
    cache: Path = field(default_factory=cache_home)
