"""Where a recording holds speech, and where it pauses."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .io import resample
from .silero.network import CONTEXT, FRAME, RATE, Silero

FRAME_SECONDS = FRAME / RATE
SPEECH = 0.25  # the least probability of speech. It is low, since lost speech is the worse error.

_SHORTEST_PAUSE_FRAMES = 4
_LAG_FRAMES = 1  # The probability falls about so long after the speech has ended.

# The network misses faint speech, so each frame is amplified as the audio around it allows.
_AMPLITUDE = 0.4
_HIGHEST_GAIN = 1000
_GAIN_REACH_FRAMES = 47

# See `_is_speech`.
_PHRASE_GAP_FRAMES = 8
_CERTAIN = 0.9
_CERTAIN_FRAMES = 16
_LIKELY = 0.5
_SEQUEL_FRAMES = 64

# Each block is scored on its own, with an overlap on either side.
_BLOCK_FRAMES = 375  # 12 s, which is a whole number of samples at any rate
_OVERLAP_FRAMES = 16


def speech_probabilities(samples: np.ndarray, rate: int) -> np.ndarray:
    """Return the probability of speech for every `FRAME_SECONDS` of the mono `samples`."""
    parts = [probabilities for _, probabilities in scored_blocks([samples], rate)]
    return np.concatenate([np.zeros(0, np.float32), *parts])


def scored_blocks(
    blocks: Iterable[np.ndarray], rate: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield a stream's samples again, a block at a time, with their `speech_probabilities`.

    Memory is constant, and the sizes of the `blocks` change nothing.
    """
    size = samples_in(_BLOCK_FRAMES, rate)
    sequel = samples_in(_SEQUEL_FRAMES, rate)
    held = np.zeros(0, np.float32)
    first = 0  # the first sample in `held` that is not the overlap with the block before
    for block in blocks:
        held = np.concatenate([held, block], dtype=np.float32)
        while len(held) >= first + size + sequel:
            stop = first + size
            yield held[first:stop], _score(held[: stop + sequel], rate, first > 0, _BLOCK_FRAMES)
            first = samples_in(_OVERLAP_FRAMES, rate)
            held = held[stop - first :]
    if len(held):
        yield held[first:], _score(held, rate, first > 0, _BLOCK_FRAMES + _SEQUEL_FRAMES)


def has_speech(probabilities: np.ndarray) -> bool:
    return bool((probabilities >= SPEECH).any())


def pauses(probabilities: np.ndarray, threshold: float = SPEECH) -> list[tuple[float, float]]:
    """Return the start and the end, in seconds, of each stretch that stays below `threshold`."""
    found = []
    for first, stop in _runs(probabilities < threshold):
        is_at_edge = first == 0 or stop == len(probabilities)
        if is_at_edge or stop - first >= _SHORTEST_PAUSE_FRAMES:
            start = first - _LAG_FRAMES if first > _LAG_FRAMES else first
            found.append((start * FRAME_SECONDS, stop * FRAME_SECONDS))
    return found


def samples_in(frames: int, rate: int) -> int:
    return round(frames * FRAME_SECONDS * rate)


def _score(samples: np.ndarray, rate: int, has_overlap: bool, count: int) -> np.ndarray:
    """Return at most `count` probabilities, from the end of the overlap on."""
    frames = _amplified_frames(resample(samples, rate, RATE))
    skipped = _OVERLAP_FRAMES if has_overlap else 0
    probabilities = Silero()(frames[: skipped + count + _OVERLAP_FRAMES])
    for first, stop in _runs(probabilities >= SPEECH, _PHRASE_GAP_FRAMES):
        if not _is_speech(frames[first:], probabilities[first:stop]):
            probabilities[first:stop] = 0
    return probabilities[skipped : skipped + count]


def _amplified_frames(samples: np.ndarray) -> np.ndarray:
    missing = -len(samples) % FRAME if len(samples) else FRAME
    padded = np.pad(samples, (CONTEXT, missing))
    frames = sliding_window_view(padded, CONTEXT + FRAME)[::FRAME]
    amplitudes = np.pad(np.ptp(frames, axis=1) / 2, _GAIN_REACH_FRAMES)
    loudest = sliding_window_view(amplitudes, 2 * _GAIN_REACH_FRAMES + 1).max(axis=1)
    gains = _AMPLITUDE / loudest.clip(_AMPLITUDE / _HIGHEST_GAIN, _AMPLITUDE)
    return frames * gains[:, None].astype(np.float32)


def _is_speech(frames: np.ndarray, probabilities: np.ndarray) -> bool:
    """Whether a sound that scored `probabilities` is speech. `frames` begin with it, and go on.

    The network takes the onset of nearly any sound for speech, until it has heard more of it. So a
    doubtful sound is scored again, after the two seconds that begin with it. Music and tones are
    then familiar, while a word is still a word.
    """
    if (probabilities >= _CERTAIN).sum() >= _CERTAIN_FRAMES:
        return True
    has_sequel = len(frames) >= _SEQUEL_FRAMES // 2
    if not has_sequel and probabilities.max() >= _LIKELY:
        return True
    network = Silero()
    network(frames[:_SEQUEL_FRAMES])
    return has_speech(network(frames[: len(probabilities)]))


def _runs(mask: np.ndarray, shortest_gap: int = 1) -> list[tuple[int, int]]:
    """Return the first index and the stop of each run of True. Shorter gaps end no run."""
    marked = np.flatnonzero(mask)
    groups = np.split(marked, np.flatnonzero(np.diff(marked) > shortest_gap) + 1)
    return [(int(group[0]), int(group[-1]) + 1) for group in groups if len(group)]
