"""What an audio file really holds, found by decoding it."""

import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..audio.io import open_audio, read_mono, segment_of
from ..errors import InputError
from ..files import checksum
from .utterance import Utterance

MAX_AUDIO_SECONDS = 3600  # of one utterance; a file that is cut into segments may be longer

PROBLEMS = (
    "",
    "unreadable audio",
    "empty audio",
    "non-finite audio",
    "silent audio",
    f"too long: over the limit of {MAX_AUDIO_SECONDS} s",
)
_SOUND, _UNREADABLE, _EMPTY, _NON_FINITE, _SILENT, _TOO_LONG = range(len(PROBLEMS))
_SILENCE = 1e-4  # a swing of three steps of 16-bit audio, which is dither


@dataclass(frozen=True)
class Probe:
    def __call__(self, utterance: Utterance) -> np.ndarray:
        """One row: the problem's number, frames, sample rate, channels, the file's digest."""
        try:
            with open_audio(utterance.audio) as file:
                frames = segment_of(file, utterance.start, utterance.duration)
                if len(frames) > MAX_AUDIO_SECONDS * file.samplerate:
                    return np.array([[_TOO_LONG, 0, 1, 0, 0]])
                samples = read_mono(file, frames)
            path = Path(utterance.audio)
            digest = _digest(path, path.stat().st_ctime_ns)
        except (InputError, OSError):
            return np.array([[_UNREADABLE, 0, 1, 0, 0]])
        return np.array([[_problem(samples), len(samples), file.samplerate, file.channels, digest]])


def _problem(samples: np.ndarray) -> int:
    if not samples.size:
        return _EMPTY
    if not np.isfinite(samples).all():
        return _NON_FINITE
    return _SILENT if is_silent(samples) else _SOUND


def is_silent(samples: np.ndarray) -> bool:
    return not samples.size or bool(np.ptp(samples) < _SILENCE)


@functools.lru_cache(maxsize=16)  # the segments of one long file come one after another
def _digest(path: Path, changed: int) -> int:
    return int(checksum(path), 16) >> 1
