"""Decodes audio files to measure them and to find those that cannot be used."""

import functools
import os
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..audio.decoder import Decoder
from ..audio.io import NoSuchChannelError, open_audio, read_mono, resample, segment_of
from ..errors import InputError
from ..files import checksum
from .cache.arrays import key_of
from .cache.filling import Provisional
from .outages import UnreadableAudioError
from .shards.reading import decode, fetch
from .utterance import Utterance

MAX_AUDIO_SECONDS = 3600  # of one utterance; a file that is cut into segments may be longer

PROBLEMS = (
    "",
    "unreadable audio",
    "empty audio",
    "non-finite audio",
    "silent audio",
    f"too long: over the limit of {MAX_AUDIO_SECONDS} s",
    "no such channel (they are counted from 0)",
)
_OK, _UNREADABLE, _EMPTY, _NON_FINITE, _SILENT, _TOO_LONG, _NO_CHANNEL = range(len(PROBLEMS))
_SILENCE = 1e-4  # A peak-to-peak range of three 16-bit steps, which is only dither.
_NO_SAMPLES = np.zeros(0, np.float32)


class Decoded(NamedTuple):
    problem: int  # an index in PROBLEMS
    samples: np.ndarray  # mono
    rate: int
    channels: int  # of the file


@dataclass(frozen=True)
class Probe:
    def __call__(self, utterance: Utterance) -> np.ndarray | Provisional:
        """Return one row: the index in PROBLEMS, frames, sample rate, channels and file digest.

        A problem is never cached, because a failing disk can make a good file look unreadable or
        empty.
        """
        try:
            stamp = stamp_of(os.stat(utterance.audio))
            problem, samples, rate, channels = decode_and_judge(utterance)
            digest = 0 if problem == _TOO_LONG else _digest(utterance.audio, stamp)
            if stamp_of(os.stat(utterance.audio)) != stamp:  # it is being written
                return _failure(_UNREADABLE)
        except NoSuchChannelError:
            return _failure(_NO_CHANNEL)
        except (InputError, OSError):
            return _failure(_UNREADABLE)
        matrix = np.array([[problem, len(samples), rate, channels, digest]])
        return matrix if problem == _OK and stamp == utterance.stamp else Provisional(matrix)


def stamp_of(status: os.stat_result) -> int:
    """Return a number that changes whenever the file with this status is edited or replaced."""
    return key_of(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def read_screened(utterance: Utterance, rate: float, content: bytes | None = None) -> np.ndarray:
    """Return an utterance's samples at `rate`. `content` is its packed audio, if that is fetched.

    Raises InputError if the audio cannot be read or has changed since it was screened.
    """
    if not utterance.packed:
        return resample(_read_file(utterance), utterance.rate, rate)
    content = content or fetch([utterance], timeout=0)[0]
    if not content:
        raise InputError(f"{utterance.audio}: {utterance.id} is damaged. Copy the shard again.")
    return resample(decode(utterance, content), utterance.rate, rate)


def _read_file(utterance: Utterance) -> np.ndarray:
    path = utterance.audio
    try:
        stamp = stamp_of(os.stat(path))
        with _open(utterance) as file:
            samples = read_mono(file, segment_of(file, utterance.start, utterance.duration))
        # A long file is not read whole for each of its segments, unless it looks changed.
        is_trusted = utterance.start is not None and stamp == utterance.stamp
        is_same = is_trusted or _digest(path, stamp) == utterance.digest
        is_same = is_same and stamp_of(os.stat(path)) == stamp
    except OSError as error:
        raise UnreadableAudioError(
            f"{path}: {error.strerror}. Run the same command again when the file can be read."
        ) from None
    except InputError as error:
        raise UnreadableAudioError(str(error)) from None
    if not is_same:
        raise InputError(
            f"{path} has changed since it was checked. Run the same command again when nothing "
            "is writing to the corpus."
        )
    if len(samples) != round(utterance.seconds * utterance.rate):
        raise UnreadableAudioError(
            f"{path} could only be read in part. Check its disk, and run the same command again."
        )
    return samples


def _failure(problem: int) -> Provisional:
    return Provisional(np.array([[problem, 0, 1, 0, 0]]))


def _open(utterance: Utterance) -> AbstractContextManager[Decoder]:
    return open_audio(utterance.audio, utterance.channel)


def decode_and_judge(utterance: Utterance) -> Decoded:
    """Return an unscreened utterance's audio. Raises InputError if it cannot be decoded."""
    with _open(utterance) as file:
        frames = segment_of(file, utterance.start, utterance.duration)
        limit = MAX_AUDIO_SECONDS * file.rate
        has_length = file.frames is not None
        if has_length and len(frames) > limit:
            return Decoded(_TOO_LONG, _NO_SAMPLES, 1, 0)
        samples = read_mono(file, frames[: limit + 1])
    if len(samples) > limit:
        return Decoded(_TOO_LONG, _NO_SAMPLES, 1, 0)
    if has_length and len(samples) < len(frames):
        # Either the header overstates the length, or a read failed. A second read tells which.
        with _open(utterance) as again:
            samples = max(samples, read_mono(again, frames), key=len)
    return Decoded(_problem(samples), samples, file.rate, file.channels)


def _problem(samples: np.ndarray) -> int:
    if not samples.size:
        return _EMPTY
    if not np.isfinite(samples).all():
        return _NON_FINITE
    return _SILENT if is_silent(samples) else _OK


def is_silent(samples: np.ndarray) -> bool:
    return not samples.size or bool(np.ptp(samples) < _SILENCE)


@functools.lru_cache(maxsize=16)  # the segments of one long file come one after another
def _digest(path: str, stamp: int) -> int:
    return int(checksum(Path(path)), 16) >> 1
