"""A recording that is to be cut, and the stretches in which it is heard."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..audio import activity
from ..audio.activity import FRAME_SECONDS
from ..audio.io import open_audio, segment_of
from ..audio.recordings import Excerpt, read_recording
from ..audio.segments import best_cut

# A stretch is what a kill can lose, and what a rank takes at a time. A change of these numbers
# needs a new version of the progress file.
STRETCH_SECONDS = 9375 * FRAME_SECONDS  # 5 minutes
_EDGE_FRAMES = 375  # The pause between two stretches is sought in so many frames.


@dataclass(frozen=True)
class LongRecording:
    path: str
    start: float  # in seconds. A listing may name a part of a file.
    end: float
    channel: int | None = None
    text: str | Path | None = None  # the text itself, or its file
    language: str | None = None  # as its listing says
    columns: Mapping[str, Any] = field(default_factory=dict)  # that its segments inherit

    @property
    def seconds(self) -> float:
        return self.end - self.start

    def stretches(self) -> list["Stretch"]:
        count = max(1, round(self.seconds / STRETCH_SECONDS))
        audio = replace(self, text=None, columns={})  # Stretches travel between the ranks.
        return [Stretch(audio, number, count) for number in range(count)]


@dataclass(frozen=True)
class Stretch:
    """One of the `count` parts of a recording. Each can be heard without the others."""

    recording: LongRecording
    number: int
    count: int

    @property
    def seconds(self) -> float:
        """About how long it is."""
        if self.number < self.count - 1:
            return STRETCH_SECONDS
        return self.recording.seconds - self.number * STRETCH_SECONDS

    @property
    def earliest_start(self) -> float:
        return self.recording.start + self.number * STRETCH_SECONDS

    def excerpt(self) -> Excerpt:
        """Return its audio, which begins and ends in a pause."""
        start = self._edge(self.number)
        end = self._edge(self.number + 1)
        return Excerpt(self.recording.path, start, end - start, self.recording.channel)

    def _edge(self, number: int) -> float:
        whole = self.recording
        if number in (0, self.count):
            return whole.end if number else whole.start
        first = whole.start + number * STRETCH_SECONDS
        window = Excerpt(whole.path, first, _EDGE_FRAMES * FRAME_SECONDS, whole.channel)
        with read_recording(window, 0, None) as audio:
            samples = np.concatenate([np.zeros(0, np.float32), *audio.blocks])
        speech = activity.speech_probabilities(samples, audio.rate)
        speech = np.pad(speech, (0, _EDGE_FRAMES))[:_EDGE_FRAMES]  # The file may be cut short.
        return first + best_cut(speech, _EDGE_FRAMES - 1) * FRAME_SECONDS


def span_of(excerpt: Excerpt) -> tuple[float, float]:
    """Return the second at which the audio starts, and that at which it ends."""
    with open_audio(excerpt.path, excerpt.channel) as file:
        frames = segment_of(file, excerpt.start, excerpt.seconds)
        if file.frames is not None:
            return frames.start / file.rate, frames.stop / file.rate
    with read_recording(excerpt, 0, None) as audio:
        return audio.start, audio.start + sum(map(len, audio.blocks)) / audio.rate
