"""What a voice learns of each frame, and how frames are shared out among the symbols."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...audio.mel import Mel, cepstra
from ...audio.pitch import log_pitch

PITCH, ENERGY = -2, -1  # the columns after the mel bins
_CEPSTRA = 13
_SLACK_SECONDS = 0.1


@dataclass(frozen=True)
class VoiceFeatures:
    mel: Mel

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """[samples] -> [frames, mel_bins + 2]: log mel, log pitch, log energy."""
        log_mel = self.mel(samples)
        times = (np.arange(len(log_mel)) + 0.5) * self.mel.hop_length / self.mel.sample_rate
        energy = np.log(np.linalg.norm(np.exp(log_mel), axis=1))
        return np.column_stack([log_mel, log_pitch(samples, self.mel.sample_rate, times), energy])


def aligner_width(mel_bins: int) -> int:
    return 2 * min(_CEPSTRA, mel_bins)


def aligner_features(log_mel: np.ndarray) -> np.ndarray:
    """Standardised cepstra and slopes, which a diagonal Gaussian fits better than mel bins."""
    static = cepstra(log_mel, _CEPSTRA)
    around = np.pad(static, ((1, 1), (0, 0)), "edge")
    both = np.concatenate([static, around[2:] - around[:-2]], axis=1)
    return (both - both.mean(0)) / (both.std(0) + 1e-4)


def given_durations(listed: Sequence[float], frames: int, mel: Mel) -> np.ndarray | None:
    """A manifest's durations, in seconds or in frames, as frames; None if they fit neither way."""
    rate = mel.sample_rate / mel.hop_length
    for unit in (1, rate):
        ends = np.cumsum(listed) * unit
        if abs(ends[-1] - frames) <= min(_SLACK_SECONDS * rate, frames / 2):
            ends[-1] = frames
            return np.diff(ends.round().clip(max=frames).astype(int), prepend=0)
    return None
