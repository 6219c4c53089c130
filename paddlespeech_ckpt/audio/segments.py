"""A recording of any length as pieces that end in pauses, read a piece at a time."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

from ..errors import InputError
from .io import open_audio, resample

_PAUSE_SECONDS = 0.2


def segments(path: str | Path, rate: int, longest: float) -> Iterator[tuple[float, np.ndarray]]:
    """Each piece's start in seconds, and its samples at `rate`. A short file is one piece."""
    with open_audio(path) as file:
        size, start = round(longest * file.samplerate), 0
        held = _read(file, size + 1)
        while len(held):
            if not np.isfinite(held).all():
                raise InputError(f"{path}: it holds samples that are NaN or infinite.")
            end = _quietest(held, file.samplerate) if len(held) > size else len(held)
            yield start / file.samplerate, resample(held[:end], file.samplerate, rate)
            start, held = start + end, np.concatenate([held[end:], _read(file, end)])


def _read(file: soundfile.SoundFile, frames: int) -> np.ndarray:
    return file.read(frames, "float32", always_2d=True).mean(axis=1)


def _quietest(samples: np.ndarray, rate: int) -> int:
    """The middle of the quietest moment in the last two thirds."""
    first, span = len(samples) // 3, round(_PAUSE_SECONDS * rate)
    energy = np.square(samples[first:], dtype=np.float64).cumsum()
    return first + int(np.argmin(energy[span:] - energy[:-span])) + span // 2
