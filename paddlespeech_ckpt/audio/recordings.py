"""The forms in which a program gives audio: a path, a file's bytes, an open file, or samples."""

import io
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ..errors import InputError
from .decoder import HIGHEST_RATE, LOWEST_RATE, Decoder, check_format
from .io import check_channel, open_audio, segment_of

_BLOCK_SECONDS = 2
_LONGEST_PATH = 4096
_LOUDEST = 100  # Floats may overshoot 1. Far larger ones are integers that were not scaled.


@dataclass(frozen=True)
class Excerpt:
    """A part of a file, as a listing names it. Without `start`, it is the whole file."""

    path: str
    start: float | None = None
    seconds: float | None = None
    channel: int | None = None


Recording = str | os.PathLike[str] | bytes | BinaryIO | np.ndarray | Excerpt


def name_of(recording: Recording) -> str:
    """Return what a message calls the recording."""
    if isinstance(recording, Excerpt):
        return recording.path
    if isinstance(recording, str | os.PathLike):
        return os.fspath(recording)
    if hasattr(recording, "read"):
        name = getattr(recording, "name", None)
        return name if isinstance(name, str) else "the open file"
    return "the bytes" if isinstance(recording, bytes | bytearray | memoryview) else "the array"


@dataclass(frozen=True)
class Audio:
    """A recording's mono samples, which are read as `blocks` asks for them."""

    rate: int
    start: float  # in seconds from the start of the file
    blocks: Iterator[np.ndarray]


@contextmanager
def read_recording(recording: Recording, rate: int, channel: int | None) -> Iterator[Audio]:
    """Open a recording for reading.

    Args:
        recording: audio in any form. An open file is read from its current position.
        rate: the sample rate of an array. Files say their own.
        channel: the channel to read, from 0. None averages all of them.

    Raises:
        InputError: if it is not audio, or lacks the channel.
    """
    with _open(recording, rate, channel) as file:
        if isinstance(recording, Excerpt):
            frames = segment_of(file, recording.start, recording.seconds)
        else:
            frames = segment_of(file, None, None)
        yield Audio(file.rate, frames.start / file.rate, _blocks(file, frames, name_of(recording)))


def _blocks(file: Decoder, frames: range, name: str) -> Iterator[np.ndarray]:
    if frames and frames.start:
        file.start_at(frames.start)
    size = _BLOCK_SECONDS * file.rate
    for first in frames[::size]:
        block = file.read(min(size, frames.stop - first))
        if not len(block):
            return
        if not np.isfinite(block).all():
            raise InputError(f"{name}: it holds samples that are NaN or infinite.")
        yield block


@contextmanager
def _open(recording: Recording, rate: int, channel: int | None) -> Iterator[Decoder]:
    if isinstance(recording, Excerpt):
        opened = open_audio(recording.path, recording.channel if channel is None else channel)
    elif isinstance(recording, str | os.PathLike):
        opened = open_audio(os.fspath(recording), channel)
    elif (
        isinstance(recording, bytes)
        and len(recording) < _LONGEST_PATH
        and os.path.isfile(recording)
    ):
        opened = open_audio(os.fsdecode(recording), channel)
    elif isinstance(recording, bytes | bytearray | memoryview):
        opened = _open_copy(io.BytesIO(recording), name_of(recording), channel)
    elif hasattr(recording, "read"):
        opened = _open_copy(recording, name_of(recording), channel)
    else:
        yield _ArrayDecoder(recording, rate, channel)
        return
    with opened as file:
        yield file


@contextmanager
def _open_copy(file: Any, name: str, channel: int | None) -> Iterator[Decoder]:
    """Read through a temporary file, because many formats cannot be read without seeking."""
    if isinstance(file, io.TextIOBase):
        raise InputError(f"{name}: it is open as text. Open it with the mode 'rb'.")
    with tempfile.NamedTemporaryFile(suffix=Path(name).suffix) as copy:
        shutil.copyfileobj(file, copy)
        copy.flush()
        if not copy.tell():
            raise InputError(f"{name}: there is nothing to read. Give a whole audio file.")
        try:
            with open_audio(copy.name, channel) as decoder:
                yield decoder
        except InputError as error:
            raise type(error)(str(error).replace(copy.name, name)) from None


def as_samples(array: Any) -> np.ndarray:
    """Return floats in -1..1, or 16-bit or 32-bit integers, as float32 [frames, channels].

    The array is [frames], or has its channels along the shorter of two axes.
    """
    samples = np.asarray(array)
    is_pcm = samples.dtype in (np.int16, np.int32)
    if samples.ndim not in (1, 2) or not (is_pcm or samples.dtype.kind == "f"):
        raise InputError(
            f"an array of {samples.dtype} with the shape {list(samples.shape)} is not audio. Give "
            "floats from -1 to 1, int16 or int32, as [frames] or [frames, channels]."
        )
    if is_pcm:
        samples = samples.astype(np.float32) / -float(np.iinfo(samples.dtype).min)
    peak = max(samples.max(initial=0), -samples.min(initial=0))
    if not np.isfinite(peak):
        raise InputError("the array: it holds samples that are NaN or infinite.")
    if peak > _LOUDEST:
        raise InputError(
            f"the array: its samples reach {peak:g}. Give floats from -1 to 1; for 16-bit values, "
            "divide by 32768."
        )
    if samples.ndim == 1 or not samples.size:
        samples = samples.reshape(-1, 1)
    samples = samples.T if 0 < len(samples) < samples.shape[1] else samples
    return samples.astype(np.float32, copy=False)


def check_sample_rate(rate: Any) -> int:
    """Return `rate` as an integer, or raise an `InputError` if it cannot be a sample rate."""
    if not (isinstance(rate, int | float | np.number) and LOWEST_RATE <= rate <= HIGHEST_RATE):
        raise InputError(f"the sample rate is {rate!r}. Give it in Hz, such as 16000.")
    return round(float(rate))


class _ArrayDecoder(Decoder):
    def __init__(self, array: Any, rate: int, channel: int | None) -> None:
        self._samples = as_samples(array)
        self._position = 0
        self.rate = check_sample_rate(rate)
        self.channel = channel
        self.frames, self.channels = self._samples.shape
        check_format("the array", self.rate, self.channels)
        check_channel("the array", channel, self.channels)

    def start_at(self, frame: int) -> None:
        self._position = frame

    def read(self, count: int) -> np.ndarray:
        block = self._samples[self._position : self._position + count]
        self._position += len(block)
        return self._to_mono(block)

    def close(self) -> None:
        """An array holds no resources."""
