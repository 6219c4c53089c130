"""Log mel filterbanks as Kaldi computes them: 25 ms Povey windows every 10 ms, no dither.

The window and the filters come from kaldi-native-fbank. NumPy applies them, because that library
takes samples one by one from a Python list, and is too slow for features on the fly.
"""

import bisect
import functools
from dataclasses import dataclass, field

import kaldi_native_fbank as kaldi
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

FRAME_SECONDS = 0.010
_WINDOW_SECONDS = 0.025
_PREEMPHASIS = 0.97
_SCALE = 32768  # Kaldi expects samples on the scale of 16-bit integers.
_FLOOR = np.finfo(np.float32).eps
_BLOCK = 48  # frames at a time, which stay in the processor's cache


@functools.lru_cache(maxsize=8)
def _window_and_filters(sample_rate: int, mel_bins: int) -> tuple[np.ndarray, np.ndarray]:
    """Return [window] and [frequencies, mel_bins]. Raises ValueError or RuntimeError."""
    options = kaldi.FbankOptions()
    options.frame_opts.samp_freq = sample_rate
    options.mel_opts.num_bins = mel_bins
    window = np.array(kaldi.FeatureWindowFunction(options.frame_opts).window, np.float64)
    filters = kaldi.MelBanks(options.mel_opts, options.frame_opts).get_matrix()
    return window * _SCALE, np.ascontiguousarray(filters.T, np.float32)


@dataclass(frozen=True)
class Fbank:
    sample_rate: int
    mel_bins: int
    # The repr names the cache. Version 1 rounded differently, so its features are not reused.
    version: int = field(default=2, init=False)

    def frames(self, samples: int) -> int:
        """Return the number of frames that this many samples give."""
        window = int(self.sample_rate * _WINDOW_SECONDS)
        shift = int(self.sample_rate * FRAME_SECONDS)
        return 1 + max(0, samples - window) // shift

    def usable_bins(self) -> int:
        """Return `mel_bins`, or the most bins that the sample rate allows if that is fewer.

        The lowest filters are the narrowest. With too many, one falls between two frequencies of
        the FFT and is empty, which Kaldi refuses.
        """

        def is_refused(bins: int) -> bool:
            try:
                _window_and_filters(self.sample_rate, bins)
            except (ValueError, RuntimeError):
                return True
            return False

        if not is_refused(self.mel_bins):
            return self.mel_bins
        return bisect.bisect_left(range(self.mel_bins), True, lo=3, key=is_refused) - 1

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """Return [frames, mel_bins] for samples in -1..1. Short audio is padded to one window."""
        window, filters = _window_and_filters(self.sample_rate, self.mel_bins)
        length = len(window)
        shift = int(self.sample_rate * FRAME_SECONDS)
        signal = np.zeros(1 + max(length, len(samples)))
        signal[1 : 1 + len(samples)] = samples
        # Kaldi removes each frame's mean, and then emphasises it. Both are linear, so the whole
        # signal can be emphasised first. Only a frame's first sample differs, and its weight is 0.
        emphasised = signal[:-1] * -_PREEMPHASIS
        emphasised += signal[1:]
        frames = sliding_window_view(emphasised, length)[::shift]
        means = sliding_window_view(signal[1:], length)[::shift].mean(axis=1, keepdims=True)
        means *= 1 - _PREEMPHASIS
        energies = np.empty((len(frames), self.mel_bins), np.float32)
        buffer = np.zeros((_BLOCK, 2 * (len(filters) - 1)))
        for first in range(0, len(frames), _BLOCK):
            block = slice(first, first + _BLOCK)
            padded = buffer[: len(frames[block])]
            np.multiply(frames[block] - means[block], window, out=padded[:, :length])
            spectrum = np.fft.rfft(padded).astype(np.complex64)
            np.matmul(spectrum.real**2 + spectrum.imag**2, filters, out=energies[block])
        return np.log(np.maximum(energies, _FLOOR, out=energies), out=energies)
