"""One recording, or one segment of one, with its text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..errors import InputError
from ..storage import Location
from ..text.time_marks import Phrase
from .column_names import EXTRA, may_have_role
from .extra import NO_EXTRA, PHONE_COLUMNS

_LISTED = ("id", "audio", "text", "speaker", "language", "start", "duration", "channel")


class Packed(NamedTuple):
    """Where an utterance's audio file lies inside a tar shard."""

    shard: Location
    offset: int
    size: int
    suffix: str  # such as ".flac"
    number: int = -1  # in the shards' index

    @property
    def end(self) -> int:
        return self.offset + self.size


@dataclass(slots=True)
class Utterance:
    id: str
    audio: str  # an absolute path, or the name of its shard
    text: str
    speaker: str | None = None
    start: float | None = None  # seconds into the file; None for the whole file
    duration: float | None = None  # as listed; after screening, as measured
    # The listing's other columns, by name. A voice's "phones" and "durations" are among them.
    extra: Mapping[str, Any] = field(default_factory=lambda: NO_EXTRA)
    source: str = ""  # the file that lists it
    line: int = 0
    # Known after screening:
    digest: int = 0  # of the audio file's bytes
    rate: int = 0
    channels: int = 0
    stamp: int = field(default=0, compare=False)  # of the audio file's size and times
    # As listed, such as "es" or "zh-CN". Only multilingual models read it.
    language: str | None = field(default=None, kw_only=True)
    # The channel of the file to listen to, from 0. None mixes all channels down.
    channel: int | None = field(default=None, kw_only=True)
    # Its text in parts, if the listed text has marks of time. Known after screening.
    phrases: tuple[Phrase, ...] = field(default=(), kw_only=True)
    packed: Packed | None = field(default=None, kw_only=True)
    # Set if the whole listing has no text: what to tell the user if the task needs text.
    textless_error: str | None = field(default=None, kw_only=True, compare=False, repr=False)

    @property
    def place(self) -> str:
        return f"{self.source}:{self.line}" if self.line else self.source

    @property
    def seconds(self) -> float:
        return self.duration or 0.0

    def reject_for_empty_text(self) -> str:
        """Return the reason to drop it. Raises InputError if its listing has no text at all."""
        if self.textless_error:
            raise InputError(self.textless_error)
        return "empty text"

    def to_json(self, fields: Sequence[str] = _LISTED) -> dict[str, Any]:
        """Return the utterance as a row of a JSON Lines manifest, with `fields` and `extra`."""
        values = {name: getattr(self, name) for name in fields}
        row = {name: value for name, value in values.items() if value is not None}
        for name, value in self.extra.items():
            if name == EXTRA or (may_have_role(name) and name not in PHONE_COLUMNS):
                row.setdefault(EXTRA, {})[name] = value
            else:
                row[name] = value
        return row
