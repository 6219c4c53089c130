"""A part of an audio file, as a command or a segment picks it."""

from typing import NamedTuple


class Clip(NamedTuple):
    file: str
    channel: int | None = None  # from 0; None for all
    start: float | None = None  # in seconds; None for the whole file
    end: float | None = None  # None for the file's end

    def narrow(self, start: float | None, end: float | None) -> "Clip":
        """Return the part between two times, which count from this clip's start."""
        if start is None and end is None:
            return self
        offset = self.start or 0.0
        ends = [] if self.end is None else [self.end]
        if end is not None:
            ends.append(offset + end)
        return self._replace(start=offset + (start or 0), end=min(ends, default=None))

    def pick(self, channel: int | None) -> "Clip":
        """Return one channel. If one has been picked already, it is the only one left."""
        return self._replace(channel=channel) if self.channel is None else self
