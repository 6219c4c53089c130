"""Audio files as mono float32 samples."""

import io
import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import soundfile
import soxr

from ..errors import InputError
from .choice import open_decoder
from .decoder import Decoder, DecodingError, check_format

# The suffixes by which listings and folders recognise audio. A file with another one is read too.
SUFFIXES = (
    ".wav", ".flac", ".ogg", ".opus", ".mp3", ".aac", ".ac3", ".aif", ".aifc", ".aiff", ".ape",
    ".au", ".caf", ".m4a", ".m4b", ".mka", ".mp2", ".mpga", ".nist", ".oga", ".rf64", ".shn",
    ".sph", ".spx", ".w64", ".wave", ".weba", ".wma", ".wv", ".wv1", ".wv2",
    # Video
    ".3gp", ".avi", ".flv", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".ogv",
    ".ts", ".webm", ".wmv",
    # Telephony
    ".722", ".al", ".alaw", ".amr", ".awb", ".g722", ".g729", ".gsm", ".sln", ".sln16", ".ul",
    ".mulaw", ".ulaw", ".vox",
)  # fmt: skip


class NoSuchChannelError(InputError):
    """A file lacks the channel that was asked for."""


def check_channel(name: str | Path, channel: int | None, channels: int) -> None:
    """Raise a `NoSuchChannelError` unless the recording `name`, with `channels`, has `channel`."""
    if channel is not None and not 0 <= channel < channels:
        raise NoSuchChannelError(
            f"{name}: there is no channel {channel}. Channels are counted from 0, and this "
            f"recording has {channels}."
        )


@contextmanager
def open_audio(path: str | Path, channel: int | None = None) -> Iterator[Decoder]:
    """Open an audio file or a pipe for reading.

    Args:
        path: a local file in any format that libsndfile or FFmpeg reads.
        channel: the channel to read, from 0. None averages all of them.

    Raises:
        InputError: if the file is missing or unreadable, lacks the channel, or has an absurd
            rate or number of channels.
    """
    if not os.path.isfile(path) and not is_pipe(path):
        raise InputError(f"{path}: there is no such audio file. Check the path.")
    try:
        with _as_regular_file(path) as name, closing(open_decoder(name)) as file:
            check_format(path, file.rate, file.channels)
            check_channel(path, channel, file.channels)
            file.channel = channel
            yield file
    except DecodingError as error:
        raise InputError(
            f"{path}: cannot be read as audio ({str(error).rstrip('.')}). Check that it is a "
            "complete recording and not a playlist, or convert it to WAV or FLAC."
        ) from None
    except OSError as error:
        raise InputError(
            f"{path}: cannot be read as audio ({error.strerror}). Check its permissions and disk."
        ) from None


def is_pipe(path: str | Path) -> bool:
    """Whether `path` is a pipe, such as /dev/stdin, which can be read only once."""
    try:
        return stat.S_ISFIFO(os.stat(path).st_mode)
    except (OSError, ValueError):
        return False


@contextmanager
def _as_regular_file(path: str | Path) -> Iterator[str]:
    """Copy a pipe to a temporary file, because many formats cannot be read without seeking."""
    if not is_pipe(path):
        yield os.fspath(path)
        return
    with open(path, "rb") as pipe, tempfile.NamedTemporaryFile(suffix=Path(path).suffix) as copy:
        shutil.copyfileobj(pipe, copy)
        copy.flush()
        yield copy.name


def segment_of(file: Decoder, start: float | None, seconds: float | None) -> range:
    """Return the frames of a segment. Without `start`, that is the whole file.

    If the file's length is not known, the range may reach beyond its end.
    """
    end = sys.maxsize if file.frames is None else file.frames
    if start is None:
        return range(end)
    first = min(round(start * file.rate), end)
    length = end if seconds is None else round(seconds * file.rate)
    return range(first, min(first + length, end))


def read_mono(file: Decoder, frames: range) -> np.ndarray:
    """Read `frames` from a file that was just opened, as mono float32 samples."""
    if not frames:
        return np.zeros(0, np.float32)
    if frames.start:
        file.start_at(frames.start)
    return file.read(len(frames))


def resample(samples: np.ndarray, rate: float, to_rate: float) -> np.ndarray:
    """Return exactly `round(seconds * to_rate)` samples, so lengths are known in advance."""
    if rate == to_rate:
        return samples
    length = round(len(samples) / rate * to_rate)
    resampled = soxr.resample(samples, rate, to_rate)[:length]
    return np.pad(resampled, (0, length - len(resampled)))


def read_audio(
    path: str | Path,
    rate: float,
    start: float | None = None,
    seconds: float | None = None,
    channel: int | None = None,
) -> np.ndarray:
    """Return a file's mono samples at `rate`.

    `start` and `seconds` select a segment. `channel` selects a channel, from 0; without it the
    channels are averaged.
    """
    with open_audio(path, channel) as file:
        return resample(read_mono(file, segment_of(file, start, seconds)), file.rate, rate)


def wav_bytes(samples: np.ndarray, rate: int) -> bytes:
    """Encode samples in -1..1 as a 16-bit WAV file."""
    buffer = io.BytesIO()
    soundfile.write(buffer, np.clip(samples, -1, 1), rate, "PCM_16", format="WAV")
    return buffer.getvalue()
