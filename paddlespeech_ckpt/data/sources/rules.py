"""The settings by which a listing is read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ...audio.io import SUFFIXES, SUFFIXES_OF_READING_1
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
    reading: int = 2
    # An old model is scored on a listing that is read by today's rules, with text in its old form.
    text_reading: int = 2

    @property
    def suffixes(self) -> tuple[str, ...]:
        """The suffixes by which a file name is recognised as audio."""
        return SUFFIXES_OF_READING_1 if self.reading == 1 else SUFFIXES
