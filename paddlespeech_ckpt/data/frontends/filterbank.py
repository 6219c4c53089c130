"""Kaldi's log mel filterbanks, with global normalisation and augmentation."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ...audio.augment import SpecAugment
from ...audio.distortion import Distortion
from ...audio.fbank import FRAME_SECONDS, Fbank
from ...audio.statistics import NEUTRAL, Statistics
from ...config.rules import OnInitFrom, OnResume
from ...config.section import CheckedSection
from ..settings import DataSettings
from .base import Frontend

Speed = Annotated[float, Field(ge=0.5, le=2)]


class FbankData(DataSettings, CheckedSection):
    mel_bins: int = Field(80, ge=4, le=256)
    """Filterbank channels: at most 95 at 8 kHz, and 126 at 16 kHz."""
    speeds: Annotated[tuple[Speed, ...], OnResume.APPLY] = Field((1.0,), min_length=1)
    """Speed perturbation, such as `[0.9, 1.0, 1.1]`: each epoch hears an utterance at one."""
    subtract_mean: Annotated[bool, OnInitFrom.WARN] = False
    """Subtract each bin's mean over the utterance, which removes the microphone and the volume."""
    distortion: Annotated[Distortion | None, OnResume.APPLY] = Distortion()
    """Noise and changes of volume on training features; `null` turns them off."""
    spec_augment: Annotated[SpecAugment | None, OnResume.APPLY] = SpecAugment()
    """Warps and masks on training features; `null` turns them off."""

    def check(self, recipe: Any) -> None:
        most = Fbank(self.sample_rate, self.mel_bins).usable_bins()
        if most < self.mel_bins:
            raise recipe.error(
                "data.mel_bins",
                f"at {self.sample_rate} Hz, some of {self.mel_bins} mel filters would cover no "
                f"frequency of a 25 ms window. Write at most {most}; 80 is usual.",
            )


class FbankFrontend(Frontend):
    data: FbankData
    extract: Fbank

    def __init__(self, data: FbankData, statistics: Statistics = NEUTRAL) -> None:
        super().__init__(data, statistics)
        self.extract = Fbank(data.sample_rate, data.mel_bins)

    @property
    def frame_seconds(self) -> float:
        return FRAME_SECONDS

    def frames(self, samples: int) -> int:
        return self.extract.frames(samples)

    def __call__(self, features: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        if rng and self.data.distortion:
            features = self.data.distortion(features, rng)
        features = self.statistics.normalise(features)
        if self.data.subtract_mean:
            features = features - features.mean(axis=0)
        if rng and self.data.spec_augment:
            features = self.data.spec_augment(features, rng)
        return features
