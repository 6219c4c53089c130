"""Vocos (Siuzdak 2023, arXiv 2306.00814): ConvNeXt at the frame rate, then an inverse STFT.

Learning the phase takes hours on a GPU. With `model.griffin_lim`, the network learns only the
magnitudes, which takes minutes on a CPU, and the phase is found from them.
"""

import paddle
from paddle import Tensor, nn

from ...audio.mel import Mel
from ...modules.layers import LayerNorm, Linear, TimeConv, tanh_gelu
from ...modules.phase import PhaseEstimator
from ...modules.precision import at_least_fp32, fp32_weights, without_autocast
from ...modules.spectra import InverseStft, constant
from .settings import VocosSettings

_MAX_MAGNITUDE = 1e3
# The approximate mean and deviation of log mel values, which are similar in all corpora.
_LOG_MEL_MEAN = -5.0
_LOG_MEL_STD = 2.5


class ConvNeXt(nn.Layer):
    def __init__(self, settings: VocosSettings) -> None:
        super().__init__()
        self.depthwise = TimeConv(settings.width, settings.width, 7, depthwise=True)
        self.norm = LayerNorm(settings.width)
        self.widen = Linear(settings.width, settings.feed_forward)
        self.narrow = Linear(settings.feed_forward, settings.width)
        self.scale = settings.layers**-0.5

    def forward(self, x: Tensor) -> Tensor:
        y = self.widen(self.norm(self.depthwise(x)))
        return x + self.scale * self.narrow(tanh_gelu(y))


class Vocos(nn.Layer):
    def __init__(self, settings: VocosSettings, mel: Mel) -> None:
        super().__init__()
        frequencies = mel.n_fft // 2 + 1
        self.input = TimeConv(mel.mel_bins, settings.width, 7)
        self.blocks = nn.Sequential(*(ConvNeXt(settings) for _ in range(settings.layers)))
        self.norm = LayerNorm(settings.width)
        # In bf16, a phase of 20 radians would be rounded to a multiple of 0.125.
        with fp32_weights():
            self.gain = Linear(settings.width, frequencies, nn.initializer.Constant(0))
            self.phase = None if settings.griffin_lim else Linear(settings.width, frequencies)
        self.inverse_stft = InverseStft(mel)
        if settings.griffin_lim:
            self.phase_estimator = PhaseEstimator(mel, settings.griffin_lim, self.inverse_stft)
            # Each iteration magnifies rounding errors, into a phase that is different but as good.
            self.export_tolerance = 0.1
        constant(self, "inverse_filters", mel.inverse_filters)

    def forward(self, log_mel: Tensor) -> Tensor:
        """[batch, frames, mel_bins] -> [batch, frames * hop_length]."""
        return self.to_samples(*self.analyse(log_mel))

    def analyse(self, log_mel: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return the magnitudes [batch, frames, frequencies], and their phase if it is learned."""
        x = self.norm(self.blocks(self.input((log_mel - _LOG_MEL_MEAN) / _LOG_MEL_STD)))
        x = at_least_fp32(x)
        log_mel = at_least_fp32(log_mel)
        with without_autocast():
            gain = self.gain(x)
            phase = None if self.phase is None else self.phase(x)
            # The mel bins give a first estimate of the magnitudes. The network only corrects it.
            estimate = paddle.matmul(log_mel.exp(), self.inverse_filters).abs()
            return (estimate * gain.clip(max=10).exp()).clip(max=_MAX_MAGNITUDE), phase

    def to_samples(self, magnitude: Tensor, phase: Tensor | None = None) -> Tensor:
        """Turn the result of `analyse` into samples [batch, frames * hop_length]."""
        with without_autocast():
            if phase is None:
                cos, sin = self.phase_estimator(magnitude)
            else:
                cos = phase.cos()
                sin = phase.sin()
            return self.inverse_stft(magnitude * cos, magnitude * sin)
