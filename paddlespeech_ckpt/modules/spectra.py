"""Differentiable short-time Fourier transforms, with the same framing as `audio.mel.Mel`."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ..audio.mel import Mel, PaddleSpeechMel
from .precision import fp32_weights, without_autocast


def constant(layer: nn.Layer, name: str, array: np.ndarray) -> None:
    """Register `array` as a buffer of `layer` that is not saved and has at least fp32."""
    with fp32_weights():
        tensor = paddle.to_tensor(array, paddle.get_default_dtype())
    layer.register_buffer(name, tensor, persistable=False)


def overlapping_windows(samples: Tensor, hop: int, hops: int) -> Tensor:
    """[batch, ..., a multiple of hop] -> [batch, windows, hops * hop], a window at every hop."""
    blocks = samples.reshape([0, -1, hop])
    # The ends are counted from the back, because an export does not know the length.
    parts = [blocks[:, number : number + 1 - hops or None] for number in range(hops)]
    return paddle.concat(parts, axis=-1)


def _power(spectrum: Tensor) -> Tensor:
    real = spectrum.real()
    imaginary = spectrum.imag()
    return real * real + imaginary * imaginary


class Magnitudes(nn.Layer):
    """`mode` says how the ends are padded. `epsilon` is added to the squared magnitudes."""

    def __init__(
        self, n_fft: int, hop: int, mode: str = "constant", epsilon: float = 1e-12
    ) -> None:
        super().__init__()
        self.mode = mode
        self.epsilon = epsilon
        self.hop = hop
        self.hops = n_fft // hop
        constant(self, "window", np.hanning(n_fft + 1)[:-1])

    def forward(self, samples: Tensor) -> Tensor:
        """[batch, samples] -> [batch, frames, frequencies]."""
        return self.of_spectrum(self.spectrum(samples))

    def spectrum(self, samples: Tensor) -> Tensor:
        """The complex numbers whose magnitudes `forward` returns."""
        margin = (self.hops - 1) * self.hop // 2
        padding = [margin, margin + -samples.shape[1] % self.hop]
        samples = samples.astype(self.window.dtype).unsqueeze(1)
        padded = F.pad(samples, padding, self.mode, data_format="NCL")
        windows = overlapping_windows(padded, self.hop, self.hops)
        return paddle.fft.rfft(windows * self.window)

    def of_spectrum(self, spectrum: Tensor) -> Tensor:
        return paddle.sqrt(_power(spectrum) + self.epsilon)


class CentredMagnitudes(nn.Layer):
    """`Magnitudes` with PaddleSpeech's framing. It needs at least `n_fft` samples."""

    def __init__(self, mel: PaddleSpeechMel) -> None:
        super().__init__()
        self.mel = mel
        constant(self, "window", mel.window)

    def forward(self, samples: Tensor) -> Tensor:
        samples = samples.astype(self.window.dtype)
        spectrum = paddle.signal.stft(
            samples, self.mel.n_fft, self.mel.hop_length, window=self.window
        )
        return _power(spectrum).clip(min=self.mel.floor).sqrt().transpose([0, 2, 1])


class LogMel(nn.Layer):
    """`magnitudes` replaces the framing of `mel`."""

    def __init__(self, mel: Mel, magnitudes: nn.Layer | None = None) -> None:
        super().__init__()
        self.mel = mel
        self.magnitudes = magnitudes or (
            CentredMagnitudes(mel)
            if isinstance(mel, PaddleSpeechMel)
            else Magnitudes(mel.n_fft, mel.hop_length)
        )
        constant(self, "filters", mel.filters)

    def forward(self, samples: Tensor) -> Tensor:
        """[batch, samples] -> [batch, frames, mel_bins]."""
        with without_autocast():
            mel = paddle.matmul(self.magnitudes(samples), self.filters)
            return mel.clip(min=self.mel.floor).log() / self.mel.log_unit


class InverseStft(nn.Layer):
    """An inverse STFT as a matrix product, because Paddle Inference has no complex tensors."""

    def __init__(self, mel: Mel) -> None:
        super().__init__()
        self.hop = mel.hop_length
        self.hops = mel.n_fft // mel.hop_length
        self.margin = mel.margin
        unit = np.eye(mel.n_fft // 2 + 1)
        constant(
            self, "basis", np.fft.irfft(np.concatenate([unit, 1j * unit]), mel.n_fft) * mel.window
        )
        constant(self, "weights", mel.window**2)

    def forward(self, real: Tensor, imaginary: Tensor) -> Tensor:
        """[batch, frames, frequencies] twice -> [batch, frames * hop]."""
        pieces = paddle.matmul(paddle.concat([real, imaginary], axis=-1), self.basis)
        weights = paddle.ones_like(real[:1, :, :1]).detach() * self.weights
        return self._overlap_add(pieces) / self._overlap_add(weights)

    def _overlap_add(self, pieces: Tensor) -> Tensor:
        shifted = [
            F.pad(part, [0, 0, number, self.hops - 1 - number, 0, 0])
            for number, part in enumerate(pieces.split(self.hops, axis=-1))
        ]
        return paddle.add_n(shifted).flatten(1)[:, self.margin : -self.margin]
