"""Log mel filterbanks as Kaldi computes them: 25 ms Povey windows every 10 ms, no dither."""

from dataclasses import dataclass

import kaldi_native_fbank
import numpy as np

FRAME_SECONDS = 0.010
_WINDOW_SECONDS = 0.025


@dataclass(frozen=True)
class Fbank:
    sample_rate: int
    mel_bins: int

    def frames(self, samples: int) -> int:
        window, shift = (int(self.sample_rate * s) for s in (_WINDOW_SECONDS, FRAME_SECONDS))
        return 1 + max(0, samples - window) // shift

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """[samples] in -1..1 -> [frames, mel_bins]. Less than a window is padded to one."""
        options = kaldi_native_fbank.FbankOptions()
        options.frame_opts.samp_freq = self.sample_rate
        options.frame_opts.dither = 0
        options.mel_opts.num_bins = self.mel_bins
        samples = np.pad(
            samples, (0, max(0, int(self.sample_rate * _WINDOW_SECONDS) - len(samples)))
        )
        bank = kaldi_native_fbank.OnlineFbank(options)
        bank.accept_waveform(self.sample_rate, (samples * 32768).tolist())  # Kaldi's 16-bit scale
        bank.input_finished()
        return np.array([bank.get_frame(n) for n in range(bank.num_frames_ready)], np.float32)
