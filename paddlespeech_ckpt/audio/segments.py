"""Cuts a long recording in its pauses, without loading all of it into memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from . import activity
from .activity import FRAME_SECONDS
from .io import resample
from .recordings import Recording, read_recording

# A shorter pause stays in its segment: the detector may have missed a word in it, and Whisper takes
# as long for a short segment as for a full one.
_LONG_PAUSE_SECONDS = 4.0
_MARGIN_SECONDS = 0.6  # of a long pause, which stay with the speech on either side
_CLEAR_PAUSE_SECONDS = 1.0  # A longer pause is no better a place to cut.


@dataclass(frozen=True)
class Segment:
    start: float  # in seconds from the start of the file
    samples: np.ndarray
    probabilities: np.ndarray  # of speech, for each `activity.FRAME_SECONDS`


def segments(
    recording: Recording,
    rate: int,
    longest: float,
    channel: int | None = None,
    array_rate: int | None = None,
    only_speech: bool = False,
) -> Iterator[Segment]:
    """Yield the segments of a recording in their order.

    Args:
        recording: audio in any form.
        rate: the sample rate of the segments.
        longest: the most seconds of a segment.
        channel: the channel to read, from 0. Without it the channels are averaged.
        array_rate: the sample rate of a recording that is an array. Default: `rate`.
        only_speech: leave out long pauses, and segments without speech. Otherwise the segments
            add up to the recording.
    """
    with read_recording(recording, rate if array_rate is None else array_rate, channel) as audio:
        for first, samples, probabilities in _cut(audio.blocks, audio.rate, longest, only_speech):
            if not only_speech or activity.has_speech(probabilities):
                start = audio.start + first / audio.rate
                yield Segment(start, resample(samples, audio.rate, rate), probabilities)


def best_cut(probabilities: np.ndarray, limit: int) -> int:
    """Return the frame, at most `limit`, before which to cut: in a pause that is long and late.

    The cut is in the last two thirds. Without a pause there, it is where speech is least likely.
    """
    earliest = max(1, limit // 3)
    merits = {}
    for start, end in activity.pauses(probabilities):
        cut = min(limit, _frames((start + end) / 2))
        if cut >= earliest and _frames(start) < cut:
            merits[cut] = min(end - start, _CLEAR_PAUSE_SECONDS) * cut
    if merits:
        return max(merits, key=lambda cut: merits[cut])
    return earliest + int(probabilities[earliest : limit + 1].argmin())


def _cut(
    blocks: Iterable[np.ndarray], rate: int, longest: float, cuts_long_pauses: bool
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yield the first sample's number, the samples and the probabilities of each part."""
    limit = int(longest / FRAME_SECONDS)
    needed = limit + _frames(_LONG_PAUSE_SECONDS)  # to see how long the last pause is
    scored = activity.scored_blocks(blocks, rate)
    samples = np.zeros(0, np.float32)
    probabilities = np.zeros(0, np.float32)
    frame = 0  # of the recording, at which those two begin
    is_in_long_pause = False
    while True:
        samples, probabilities = _filled_up(samples, probabilities, scored, needed)
        if not len(samples):
            return
        cut = None
        if cuts_long_pauses:
            cut = _edge_of_long_pause(probabilities[:needed], limit, is_in_long_pause)
        is_in_long_pause = cut is not None
        if cut is None and len(samples) > longest * rate:
            cut = best_cut(probabilities[:needed], limit)
        first = activity.samples_in(frame, rate)
        if cut is None:
            yield first, samples, probabilities
            return
        frame += cut
        count = activity.samples_in(frame, rate) - first
        yield first, samples[:count].copy(), probabilities[:cut]
        samples = samples[count:]
        probabilities = probabilities[cut:]


def _filled_up(
    samples: np.ndarray,
    probabilities: np.ndarray,
    scored: Iterator[tuple[np.ndarray, np.ndarray]],
    frames: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Append `scored` blocks until there are so many `frames`, or no more blocks."""
    while len(probabilities) < frames:
        block = next(scored, None)
        if block is None:
            break
        samples = np.concatenate([samples, block[0]])
        probabilities = np.concatenate([probabilities, block[1]])
    return samples, probabilities


def _edge_of_long_pause(probabilities: np.ndarray, limit: int, starts_in_one: bool) -> int | None:
    """Return the next cut that parts a long pause from speech, if the next segment reaches one."""
    for start, end in activity.pauses(probabilities):
        is_long = end - start >= _LONG_PAUSE_SECONDS
        if start == 0:
            cut = _frames(end - _MARGIN_SECONDS)
            if cut > 0 and (is_long or starts_in_one):
                return cut
        elif is_long and _frames(start) < limit:
            return min(limit, _frames(start + _MARGIN_SECONDS))
    return None


def _frames(seconds: float) -> int:
    return round(seconds / FRAME_SECONDS)
