"""Finds the phase that belongs to given magnitudes. Nothing here is learned."""

import math

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ..audio.mel import MOMENTUM, Mel
from . import kernels
from .spectra import InverseStft, constant, overlapping_windows

# A Hann window of n samples is close to the Gaussian exp(-pi t^2 / (_HANN_WIDTH n^2)).
_HANN_WIDTH = 0.25645
_MAIN_LOBE = 2  # bins to each side of a sinusoid's frequency
_QUIET = 1e-5


class PhaseEstimator(nn.Layer):
    """Fast Griffin-Lim, from a first guess that lets each sinusoid run on from frame to frame."""

    def __init__(self, mel: Mel, iterations: int, inverse_stft: InverseStft) -> None:
        super().__init__()
        self.mel = mel
        self.iterations = iterations
        self.inverse_stft = inverse_stft
        self.hops = mel.n_fft // mel.hop_length
        basis = np.fft.rfft(np.diag(mel.window))
        constant(self, "basis", np.concatenate([basis.real, basis.imag], axis=1))
        constant(self, "bins", np.arange(mel.n_fft // 2 + 1))

    def forward(self, magnitude: Tensor) -> tuple[Tensor, Tensor]:
        """[batch, frames, frequencies] -> the phase's cosine and sine, without gradients."""
        magnitude = magnitude.detach()
        angle = self.first_guess(magnitude)
        iterate = self._with_fft if kernels.on_cpu(magnitude) else self._with_matrices
        return iterate(magnitude, angle.cos(), angle.sin())

    def first_guess(self, magnitude: Tensor) -> Tensor:
        """Integrate each bin's frequency over time, and return the angles.

        The slope of the log magnitude tells how far a sinusoid lies from a bin's centre (Průša et
        al. 2017, "A noniterative method for reconstruction of phase from STFT magnitude").
        """
        log = (magnitude + _QUIET).log()
        slope = F.pad((log[:, :, 2:] - log[:, :, :-2]) / 2, [0, 0, 0, 0, 1, 1])
        offset = (slope / (2 * math.pi * _HANN_WIDTH)).clip(-_MAIN_LOBE, _MAIN_LOBE)
        # The sum grows with the length, and float32 would lose its fraction.
        bins = self.bins.astype("float64")
        advance = (bins + offset.astype("float64")) / self.hops
        # The last term moves each frame's origin from its start to its centre.
        turns = advance.cumsum(1) - advance / 2 + bins / 2
        return (turns - turns.floor()).astype(magnitude.dtype) * (2 * math.pi)

    def _with_fft(self, magnitude: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
        starts = zip(magnitude.numpy(), cos.numpy() + 1j * sin.numpy(), strict=True)
        phase = np.stack([self.mel.improve_phase(*start, self.iterations) for start in starts])
        cos, sin = (paddle.to_tensor(part, magnitude.dtype) for part in (phase.real, phase.imag))
        return cos, sin

    def _with_matrices(self, magnitude: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
        """`Mel.improve_phase` without complex tensors, for a GPU or an export."""
        previous = paddle.zeros_like(paddle.concat([cos, sin], axis=-1))
        for _ in range(self.iterations):
            rebuilt = self._stft(self.inverse_stft(magnitude * cos, magnitude * sin))
            real, imaginary = (rebuilt + MOMENTUM * (rebuilt - previous)).split(2, axis=-1)
            norm = (real * real + imaginary * imaginary).sqrt() + 1e-12
            cos = real / norm
            sin = imaginary / norm
            previous = rebuilt
        return cos, sin

    def _stft(self, samples: Tensor) -> Tensor:
        """[batch, frames * hop] -> [batch, frames, 2 * frequencies]: real, then imaginary."""
        padded = F.pad(samples, [0, 0, self.mel.margin, self.mel.margin])
        windows = overlapping_windows(padded, self.mel.hop_length, self.hops)
        return paddle.matmul(windows, self.basis)
