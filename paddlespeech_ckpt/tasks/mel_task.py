"""What a voice and its vocoder share: the features that they have to agree on, and previews."""

from typing import Any

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from ..audio.io import wav_bytes
from ..audio.mel import Mel
from ..data.settings import DataSettings
from ..training.media import Picture, Sound
from .base import Task


class MelData(DataSettings):
    n_fft: PositiveInt = 800
    """Samples in a window: an even multiple of `hop_length`."""
    hop_length: int = Field(200, gt=0, multiple_of=2)
    """Samples from one frame to the next."""
    mel_bins: int = Field(80, ge=4, le=256)
    """Mel channels."""
    fmin: NonNegativeFloat = 0
    """The lowest frequency, in Hz."""
    fmax: PositiveFloat | None = None
    """The highest frequency. Default: half the sample rate."""

    @model_validator(mode="after")
    def _fits_together(self) -> "MelData":
        if self.n_fft % (2 * self.hop_length):
            raise ValueError("make n_fft an even multiple of hop_length, such as 4 times it")
        if not self.fmin < (self.fmax or self.sample_rate / 2) <= self.sample_rate / 2:
            raise ValueError("keep fmin below fmax, and fmax within half the sample rate")
        return self

    def mel(self) -> Mel:
        fmax = self.fmax or self.sample_rate / 2
        return Mel(self.sample_rate, self.n_fft, self.hop_length, self.mel_bins, self.fmin, fmax)


class MelTask(Task):
    def __init__(self, recipe: Any) -> None:
        super().__init__(recipe)
        self.mel: Mel = self.data.mel()

    def show(
        self, n: int, samples: np.ndarray, made: np.ndarray, real: np.ndarray
    ) -> dict[str, Any]:
        """The n-th preview: its sound, and its log mel beside the recording's."""
        rate = self.mel.sample_rate
        return {
            f"audio/{n}": Sound(wav_bytes(samples, rate), rate),
            f"predicted_and_real/{n}": Picture.heat_map(made, real),
        }
