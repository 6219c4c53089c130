"""What libsndfile and FFmpeg both offer: an open audio file that is read as mono samples."""

from abc import ABC, abstractmethod

import numpy as np

from ..errors import InputError

# A header that claims 1 Hz would make a small file last for days, and fill the memory.
LOWEST_RATE = 1_000
HIGHEST_RATE = 384_000
_MOST_CHANNELS = 128


class DecodingError(Exception):
    """A file's bytes cannot be decoded. The message is the cause, without the file's name."""


def check_format(name: object, rate: float, channels: int = 1) -> None:
    """Raise an InputError unless the audio called `name` has a real rate and number of channels."""
    if not LOWEST_RATE <= rate <= HIGHEST_RATE:
        raise InputError(
            f"{name}: the sample rate is {rate:,} Hz, and only {LOWEST_RATE:,} to "
            f"{HIGHEST_RATE:,} Hz are read. Correct the rate, or resample the audio."
        )
    if channels > _MOST_CHANNELS:
        raise InputError(
            f"{name}: the audio has {channels:,} channels, and at most {_MOST_CHANNELS} are read. "
            "Correct its header, or keep only the channels that you need."
        )


class Decoder(ABC):
    """An open audio file.

    Attributes:
        rate: frames per second.
        channels: how many the file has.
        frames: the file's length, or None if only decoding all of it can tell.
        channel: the channel to read, from 0. None averages all of them.
    """

    rate: int
    channels: int
    frames: int | None = None
    channel: int | None = None

    @abstractmethod
    def start_at(self, frame: int) -> None:
        """Skip to `frame`. This is called at most once, before the first read."""

    @abstractmethod
    def read(self, count: int) -> np.ndarray:
        """Return the next `count` frames as mono float32 samples, or fewer at the end."""

    @abstractmethod
    def close(self) -> None:
        """Release the file."""

    def _to_mono(self, block: np.ndarray) -> np.ndarray:
        """[frames, channels] -> [frames]."""
        return block.mean(axis=1) if self.channel is None else block[:, self.channel].copy()
