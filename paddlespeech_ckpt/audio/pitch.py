"""Pitch from Kaldi's tracker (Ghahremani et al. 2014), interpolated over unvoiced frames."""

import kaldi_native_fbank as kaldi
import numpy as np

_LOWEST = 50  # Hz
_HIGHEST = 600  # Hz
_SHIFT = 0.010  # seconds
_WINDOW = 0.025  # seconds
_SHORTEST = 0.1  # seconds. Shorter audio is padded, or the tracker may return no frames.


def log_pitch(samples: np.ndarray, sample_rate: int, times: np.ndarray) -> np.ndarray:
    """The natural log of the pitch in Hz at each of `times`, in seconds."""
    tracking = kaldi.PitchExtractionOptions(samp_freq=sample_rate, min_f0=_LOWEST, max_f0=_HIGHEST)
    output = kaldi.ProcessPitchOptions(
        add_pov_feature=False,
        add_normalized_log_pitch=False,
        add_delta_pitch=False,
        add_raw_log_pitch=True,
    )
    samples = np.pad(samples, (0, max(0, int(_SHORTEST * sample_rate) - len(samples))))
    features = kaldi.compute_and_process_kaldi_pitch(tracking, output, (samples * 32768).tolist())
    track = features[:, 0]
    return np.interp(times, np.arange(len(track)) * _SHIFT + _WINDOW / 2, track).astype(np.float32)
