"""Decodes with FFmpeg's libraries, which read almost any format to its real end."""

import errno
import functools
import io
import itertools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction

import av
import numpy as np
from av.container import InputContainer

from ..terminal import log
from .decoder import Decoder, DecodingError, check_format
from .headers import headerless_format

# FFmpeg is handed an open file, and may use no protocol to open anything else. So a playlist
# cannot make it read other files or reach the network.
_ONLY_THIS_FILE = {"protocol_whitelist": "none"}

# The formats whose timestamps still give the position after a seek. Others, such as raw AC-3,
# drift, so they are decoded from their start.
_SEEKABLE = {
    *("aac", "asf", "caf", "flac", "matroska", "mov", "mp3", "mpegts"),
    *("alaw", "g722", "gsm", "mulaw", "s16le"),
}

# A lossy decoder needs some audio to settle after a seek, so decoding starts this much earlier.
_PREROLL_SECONDS = 1
_HEAD_FRAMES = 3  # that are decoded to find the time at which decoding starts
_BLOCK = 4096  # frames that are converted at a time, because small blocks are slow in Python


class _File(io.FileIO):
    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        """Return an error as FFmpeg expects it. It tries positions before a short file's start."""
        try:
            return super().seek(offset, whence)
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            return -errno.EINVAL


class FfmpegDecoder(Decoder):
    """The first audio track of a file. Time starts at its first sample."""

    def __init__(self, path: str, may_seek: bool = True, ignore_length: bool = False) -> None:
        """Open `path`.

        Args:
            path: a local file.
            may_seek: False if the timestamps start again within the file.
            ignore_length: read a WAV file to its end, whatever its header says.
        """
        self._path = path
        self._may_seek = may_seek
        self._options = {"ignore_length": "1"} if ignore_length else {}
        self._resources = ExitStack()
        try:
            with _translated_errors():
                self._rewind()
        except BaseException:
            self.close()
            raise

    def start_at(self, frame: int) -> None:
        with _translated_errors():
            remaining = frame - self._seek_before(frame)
            while remaining and len(block := self._take(remaining)):
                remaining -= len(block)

    def read(self, count: int) -> np.ndarray:
        parts = [np.zeros(0, np.float32)]
        with _translated_errors():
            while count and len(block := self._take(count)):
                parts.append(self._to_mono(block))
                count -= len(block)
        return np.concatenate(parts)

    def close(self) -> None:
        self._resources.close()

    def _rewind(self) -> None:
        """Open the file anew. The first frame gives the rate, which a header can have wrong."""
        self._resources.close()
        self._container = self._resources.enter_context(_open(self._path, self._options))
        self._stream = self._container.streams.audio[0]
        frames = self._decode()
        head = list(itertools.islice(frames, _HEAD_FRAMES))
        if not head:
            raise DecodingError("it holds no samples")
        self.rate = head[0].sample_rate
        self._layout = head[0].layout
        self.channels = self._layout.nb_channels
        self._origin = _start_time(head)
        self._continue_with(itertools.chain(head, frames))

    def _continue_with(self, frames: Iterator[av.AudioFrame]) -> None:
        self._blocks = self._convert(frames)
        self._pending = np.zeros((0, self.channels), np.float32)

    def _can_seek(self) -> bool:
        formats = self._container.format.name.split(",")
        if "wav" in formats:  # Its timestamps come from the byte rate, which only some codecs keep.
            return self._stream.codec_context.name.startswith(("pcm_", "gsm"))
        return self._may_seek and not _SEEKABLE.isdisjoint(formats)

    def _seek_before(self, frame: int) -> int:
        """Move to somewhere before `frame`, and return that position."""
        seconds = Fraction(frame, self.rate) - _PREROLL_SECONDS
        time_base = self._stream.time_base
        if seconds <= 0 or not self._can_seek() or self._origin is None or not time_base:
            return 0
        with suppress(av.FFmpegError):
            self._container.seek(int((self._origin + seconds) / time_base), stream=self._stream)
            frames = self._decode(after_seek=True)
            head = list(itertools.islice(frames, _HEAD_FRAMES))
            time = _start_time(head)
            if time is not None:
                position = round((time - self._origin) * self.rate)
                if 0 <= position <= frame:
                    self._continue_with(itertools.chain(head, frames))
                    return position
        self._rewind()
        return 0

    def _take(self, most: int) -> np.ndarray:
        """Return up to `most` frames as [frames, channels]. No frames mean the end."""
        if not len(self._pending):
            self._pending = next(self._blocks, self._pending)
        block = self._pending[:most]
        self._pending = self._pending[most:]
        return block

    def _decode(self, after_seek: bool = False) -> Iterator[av.AudioFrame]:
        """Yield the decoded frames.

        Lossy streams are often cut or joined within a packet, so a bad packet is skipped, as
        FFmpeg's own program does. In a lossless file it means damage.
        """
        if self._stream.codec_context is None:
            raise DecodingError("FFmpeg has no decoder for its codec")
        has_decoded = False
        for packet in self._container.demux(self._stream):
            try:
                frames = self._stream.decode(packet)
            except av.FFmpegError:
                if not self._stream.codec_context.codec.lossy:
                    raise DecodingError("it is damaged or cut short") from None
                if has_decoded or not after_seek:
                    _warn_of_damage(self._path)
                continue
            has_decoded = has_decoded or bool(frames)
            yield from frames

    def _convert(self, frames: Iterator[av.AudioFrame]) -> Iterator[np.ndarray]:
        """Yield float32 [frames, channels], also where the rate or the channels change midway."""
        for (_, _, rate), run in itertools.groupby(
            frames, lambda frame: (frame.format.name, frame.layout.name, frame.sample_rate)
        ):
            check_format(self._path, rate)
            resampler = av.AudioResampler("flt", self._layout, self.rate, _BLOCK)
            for frame in itertools.chain(run, [None]):  # None flushes the resampler
                for converted in resampler.resample(frame):
                    if converted.samples:
                        yield converted.to_ndarray().reshape(-1, self.channels)


def seconds_in_packets(path: str) -> float:
    """Return the length of a file's audio as the sum of its packets, without decoding them."""
    with _translated_errors(), _open(path, {}) as container:
        stream = container.streams.audio[0]
        ticks = sum(packet.duration or 0 for packet in container.demux(stream))
        return float(ticks * (stream.time_base or 0))


@contextmanager
def _open(path: str, options: dict[str, str]) -> Iterator[InputContainer]:
    name, format_options = headerless_format(path) or (None, {})
    with (
        _File(path) as file,
        av.open(
            file,
            "r",
            format=name,
            container_options=_ONLY_THIS_FILE | format_options | options,
            metadata_errors="ignore",  # Tags come in any encoding, and are not needed.
        ) as container,
    ):
        if not container.streams.audio:
            raise DecodingError("it has no audio track")
        yield container


@contextmanager
def _translated_errors() -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        raise DecodingError(error.strerror) from None


def _start_time(head: list[av.AudioFrame]) -> Fraction | None:
    """Return the time of the first sample of some consecutive frames, if they have timestamps.

    It is counted back from the last frame, since a decoder trims the first ones that it gives.
    """
    if not head or head[-1].pts is None or not head[-1].time_base:
        return None
    before = sum(Fraction(frame.samples, frame.sample_rate) for frame in head[:-1])
    return head[-1].pts * head[-1].time_base - before


@functools.lru_cache(maxsize=16)  # so that a file is named once, not for each packet or segment
def _warn_of_damage(path: str) -> None:
    log.warning("%s: some of its packets cannot be decoded, and are skipped.", path)
