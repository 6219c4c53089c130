"""What the decoder learns from, beside the mel loss."""

from typing import NamedTuple

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor

from ....audio.mel import Mel
from ....modules.precision import without_autocast
from ....modules.spectra import Magnitudes
from ..frontend import EPSILON, PADDING

_BANDS = 24  # of an envelope: so few that the pitch hardly shows
_SHORTER = 2  # The envelope's window is so many times shorter, and shows a consonant's burst.


class Spectra(NamedTuple):
    """What several losses share. Each is [segments, frames, frequencies]."""

    real: Tensor  # magnitudes
    generated: Tensor  # magnitudes
    generated_complex: Tensor


class SpectralLosses:
    """For recordings that fill the frequencies up to `band.fmax`.

    `real` and `generated` are [segments, samples]. `levels` [segments] are those of the recordings,
    and make a loss independent of their volume.
    """

    def __init__(self, band: Mel) -> None:
        self._edge = round(band.n_fft * (band.fmax or 0) / band.sample_rate)
        self.magnitudes = Magnitudes(band.n_fft, band.hop_length, PADDING, EPSILON)
        n_fft, hop = band.n_fft // _SHORTER, band.hop_length // _SHORTER
        self._short_magnitudes = Magnitudes(n_fft, hop, PADDING, EPSILON)
        self._bands = _wide_bands(band, band.n_fft)
        self._short_bands = _wide_bands(band, n_fft) * _SHORTER**2  # on the scale of the others

    def levels(self, spectrogram: np.ndarray) -> dict[str, float]:
        """The mean of a recording's magnitudes [frames, frequencies], and of its envelope."""
        return {
            "level": float(spectrogram[:, : self._edge].mean()),
            "envelope_level": float(np.sqrt(spectrogram**2 @ self._bands).mean()),
        }

    def spectra(self, real: Tensor, generated: Tensor) -> Spectra:
        spectrum = self.magnitudes.spectrum(generated)
        return Spectra(self.magnitudes(real), self.magnitudes.of_spectrum(spectrum), spectrum)

    def peak_error(self, spectra: Spectra, levels: Tensor) -> Tensor:
        """The squared error of the magnitudes' roots, which counts the loud frequencies most.

        The mel loss weighs a quiet band like a loud one, and is content with blurred harmonics.
        """
        edge = self._edge
        return _root_error(spectra.real[:, :, :edge], spectra.generated[:, :, :edge], levels)

    def envelope_errors(
        self, real: Tensor, generated: Tensor, levels: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The counterparts of the mel loss and of `peak_error` for the power in wide bands."""
        real, generated = self._short_magnitudes(real), self._short_magnitudes(generated)
        bands = paddle.to_tensor(self._short_bands, real.dtype, real.place)
        with without_autocast():
            real, generated = (paddle.matmul(x * x, bands).sqrt() for x in (real, generated))
        return (generated.log() - real.log()).abs().mean(), _root_error(real, generated, levels)

    def excess_above_band(self, spectra: Spectra) -> Tensor:
        """By how much, in log units, the band without a loss is louder than the one below it."""
        edge = self._edge
        limit = spectra.real[:, :, edge * 4 // 5 : edge].mean(2).log()
        return F.relu(spectra.generated[:, :, edge:].mean(2).log() - limit).mean()

    def hum(self, spectra: Spectra) -> Tensor:
        """How constant the phases are from frame to frame: 1 for a hum, and near 0 for speech.

        Upsampling easily makes tones at the multiples of the frame rate. They match a recording's
        magnitudes about as well as its noise does, so the other losses leave them in.
        """
        spectrum, magnitudes = spectra.generated_complex, spectra.generated
        cosine, sine = ((x / magnitudes).mean(1) for x in (spectrum.real(), spectrum.imag()))
        return (cosine * cosine + sine * sine).mean()


def _wide_bands(band: Mel, n_fft: int) -> np.ndarray:
    filters = Mel(band.sample_rate, n_fft, n_fft // 4, _BANDS, 0, band.fmax).filters
    return filters[:, filters.any(axis=0)]  # A short window leaves some empty.


def _root_error(real: Tensor, generated: Tensor, levels: Tensor) -> Tensor:
    difference = generated.sqrt() - real.sqrt()
    return ((difference * difference).mean([1, 2]) / levels.astype(real.dtype)).mean()
