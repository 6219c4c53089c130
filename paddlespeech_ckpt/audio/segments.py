"""Splits a long recording at its pauses, without loading all of it into memory."""

from collections.abc import Iterator

import numpy as np

from ..errors import InputError
from .io import resample, segment_of
from .recordings import Excerpt, Recording, name_of, open_recording

_PAUSE_SECONDS = 0.2


def segments(
    recording: Recording,
    rate: int,
    longest: float,
    channel: int | None = None,
    array_rate: int | None = None,
) -> Iterator[tuple[float, np.ndarray]]:
    """Yield each segment's start in seconds and its samples at `rate`.

    A segment lasts at most `longest` seconds. A shorter recording gives a single segment.
    `channel` selects a channel, from 0; without it the channels are averaged. `array_rate` is the
    sample rate of a recording that is an array, by default `rate`.
    """
    with open_recording(recording, rate if array_rate is None else array_rate, channel) as file:
        part = (
            (recording.start, recording.seconds) if isinstance(recording, Excerpt) else (None, None)
        )
        frames = segment_of(file, *part)
        size = round(longest * file.rate)
        if not frames:
            return
        if start := frames.start:
            file.start_at(start)
        buffer = file.read(min(size + 1, len(frames)))
        while len(buffer):
            if not np.isfinite(buffer).all():
                name = name_of(recording)
                raise InputError(f"{name}: it holds samples that are NaN or infinite.")
            end = find_pause(buffer, file.rate) if len(buffer) > size else len(buffer)
            yield start / file.rate, resample(buffer[:end], file.rate, rate)
            unread = frames.stop - start - len(buffer)
            start += end
            buffer = np.concatenate([buffer[end:], file.read(min(end, unread))])


def find_pause(samples: np.ndarray, rate: int) -> int:
    """Return the centre of the quietest window in the last two thirds of `samples`."""
    first = len(samples) // 3
    span = round(_PAUSE_SECONDS * rate)
    energy = np.square(samples[first:], dtype=np.float64).cumsum()
    return first + int(np.argmin(energy[span:] - energy[:-span])) + span // 2
