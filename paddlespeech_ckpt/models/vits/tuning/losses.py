"""What the decoder learns from, beside the mel loss."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor

from ....audio.mel import Mel
from ....modules.precision import without_autocast

_BANDS = 24  # of an envelope: so few that the pitch hardly shows


class SpectralLosses:
    """For recordings that fill the frequencies up to `band.fmax`.

    `real` and `generated` are magnitudes [segments, frames, frequencies]. `levels` [segments] are
    those of the recordings, and make a loss independent of their volume.
    """

    def __init__(self, band: Mel) -> None:
        self._edge = round(band.n_fft * (band.fmax or 0) / band.sample_rate)
        filters = Mel(band.sample_rate, band.n_fft, band.hop_length, _BANDS, 0, band.fmax).filters
        self._bands = filters[:, filters.any(axis=0)]  # A short window leaves some empty.

    def levels(self, spectrogram: np.ndarray) -> dict[str, float]:
        """The mean of a recording's magnitudes [frames, frequencies], and of its envelope."""
        return {
            "level": float(spectrogram[:, : self._edge].mean()),
            "envelope_level": float(np.sqrt(spectrogram**2 @ self._bands).mean()),
        }

    def peak_error(self, real: Tensor, generated: Tensor, levels: Tensor) -> Tensor:
        """The squared error of the magnitudes' roots, which counts the loud frequencies most.

        The mel loss weighs a quiet band like a loud one, and is content with blurred harmonics.
        """
        return _root_error(real[:, :, : self._edge], generated[:, :, : self._edge], levels)

    def envelope_errors(
        self, real: Tensor, generated: Tensor, levels: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The counterparts of the mel loss and of `peak_error` for the power in wide bands."""
        bands = paddle.to_tensor(self._bands, real.dtype, real.place)
        with without_autocast():
            real, generated = (paddle.matmul(x * x, bands).sqrt() for x in (real, generated))
        return (generated.log() - real.log()).abs().mean(), _root_error(real, generated, levels)

    def excess_above_band(self, real: Tensor, generated: Tensor) -> Tensor:
        """By how much, in log units, the band without a loss is louder than the one below it."""
        edge = self._edge
        limit = real[:, :, edge * 4 // 5 : edge].mean(2).log()
        return F.relu(generated[:, :, edge:].mean(2).log() - limit).mean()


def _root_error(real: Tensor, generated: Tensor, levels: Tensor) -> Tensor:
    difference = generated.sqrt() - real.sqrt()
    return ((difference * difference).mean([1, 2]) / levels.astype(real.dtype)).mean()
