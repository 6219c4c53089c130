"""Reads utterances' audio from their shards, in few and large requests."""

import functools
import io
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress

import numpy as np
import xxhash

from ...audio.decoder import DecodingError, check_format
from ...audio.io import open_audio, read_mono, segment_of
from ...audio.sndfile import SndfileDecoder
from ...storage import Location
from ..outages import wait_out
from ..utterance import Packed, Utterance
from ..workers import in_threads

DAMAGED = "damaged audio: it does not match the checksum in the index"

_PARALLEL_REQUESTS = 16
_CHECKED_AT_A_TIME = 256
_LARGEST_REQUEST = 16 << 20
_LARGEST_GAP = 64 << 10  # Reading so many unwanted bytes is cheaper than another request.
_DECODED_IN_MEMORY = (".flac", ".wav", ".ogg", ".opus")


def digest_of(content: bytes) -> int:
    """Return the `Utterance.digest` of an audio file with these bytes."""
    return xxhash.xxh3_64_intdigest(content) >> 1


def fetch(utterances: Sequence[Utterance], timeout: float) -> list[bytes | None]:
    """Return the audio file of each utterance. It is None if it is damaged, or is in no shard.

    Args:
        utterances: in any order. Neighbours in a shard are read in one request.
        timeout: the seconds for which a failed request is tried again.

    Raises:
        ReadError: if a shard could not be read for that long.
    """
    wanted = {u.packed: u.digest for u in utterances if u.packed}

    def read(neighbours: list[Packed]) -> dict[Packed, bytes]:
        shard = neighbours[0].shard
        start = neighbours[0].offset
        end = neighbours[-1].end
        sound: dict[Packed, bytes] = {}
        for _ in range(2):  # A second read tells damage from a bad transfer.
            content = wait_out(functools.partial(_read_range, shard, start, end), timeout)
            for packed in neighbours:
                audio = content[packed.offset - start : packed.end - start]
                if digest_of(audio) == wanted[packed]:
                    sound[packed] = audio
            if len(sound) == len(neighbours):
                break
        return sound

    found: dict[Packed | None, bytes] = {}
    for sound in in_threads(read, _group_neighbours(list(wanted)), _PARALLEL_REQUESTS):
        found.update(sound.items())
    return [found.get(utterance.packed) for utterance in utterances]


def find_damaged(utterances: Sequence[Utterance], timeout: float) -> Iterator[Utterance]:
    """Yield the packed `utterances` whose audio does not match its checksum. See `fetch`."""
    for first in range(0, len(utterances), _CHECKED_AT_A_TIME):
        part = utterances[first : first + _CHECKED_AT_A_TIME]
        for utterance, content in zip(part, fetch(part, timeout), strict=True):
            if not content:
                yield utterance


def decode(utterance: Utterance, content: bytes) -> np.ndarray:
    """Return the mono samples of a packed utterance's audio file, at the file's own rate."""
    assert utterance.packed
    check_format(f"{utterance.audio}: {utterance.id}", utterance.rate, utterance.channels)
    frames = round(utterance.seconds * utterance.rate)
    if utterance.packed.suffix in _DECODED_IN_MEMORY:
        with suppress(DecodingError), closing(SndfileDecoder(io.BytesIO(content))) as fast:
            if fast.frames == frames:  # The index tells that its header can be believed.
                return fast.read(frames)
    with as_file(content, utterance.packed.suffix) as path, open_audio(path) as file:
        return read_mono(file, segment_of(file, None, None))


@contextmanager
def as_file(content: bytes, suffix: str) -> Iterator[str]:
    """Yield the path of a temporary file with this `content`."""
    with tempfile.NamedTemporaryFile(suffix=suffix) as file:
        file.write(content)
        file.flush()
        yield file.name


def _group_neighbours(wanted: list[Packed]) -> list[list[Packed]]:
    groups: list[list[Packed]] = []
    for packed in sorted(wanted, key=lambda packed: (packed.shard.url, packed.offset)):
        if (
            groups
            and packed.shard == groups[-1][0].shard
            and packed.offset - groups[-1][-1].end <= _LARGEST_GAP
            and packed.end - groups[-1][0].offset <= _LARGEST_REQUEST
        ):
            groups[-1].append(packed)
        else:
            groups.append([packed])
    return groups


def _read_range(shard: Location, start: int, end: int) -> bytes:
    """Return fewer bytes only if the shard is cut short, which is damage and no read error."""
    try:
        content = shard.read(start, end)
    except OSError:
        if shard.size() > start:
            raise
        return b""  # A store refuses a range that begins after the file's end.
    if len(content) < end - start and shard.size() > start + len(content):
        raise OSError(f"{shard}: only a part of the requested bytes arrived")
    return content
