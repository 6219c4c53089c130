"""The log mel spectrogram, on which a voice and its vocoder have to agree."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from ...audio.mel import Mel, PaddleSpeechMel
from ...audio.pitch import log_pitch
from ...audio.preparation import Preparation
from ...audio.statistics import NEUTRAL, Statistics
from ...config.rules import OnInitFrom
from ..settings import DataSettings
from .base import Frontend

PITCH, ENERGY = -2, -1  # the columns of a voice's features after the mel bins

# Stands in for the statistics of log pitch and of energy that a pretrained voice comes without.
TYPICAL_PROSODY = Statistics(np.array([5.25, 30], np.float32), np.array([0.25, 25], np.float32))

_WINDOW_SECONDS = 0.05
_HOP_SECONDS = 0.0125


def _default_hop(sample_rate: int, n_fft: int | None) -> int:
    """Return the even hop nearest to 12.5 ms. If `n_fft` is given, prefer one that fits it."""
    ideal = _HOP_SECONDS * sample_rate
    hops = range(2 * round(ideal / 4), 2 * round(ideal) + 1, 2)  # from half to twice the ideal
    fitting = [hop for hop in hops if n_fft and n_fft % (2 * hop) == 0]
    return min(fitting or hops, key=lambda hop: abs(hop - ideal))


class MelData(DataSettings):
    n_fft: Annotated[PositiveInt, OnInitFrom.REFUSE] = 800
    """Samples in a window: an even multiple of `hop_length`. Default: 50 ms at any rate."""
    hop_length: Annotated[int, OnInitFrom.REFUSE] = Field(200, gt=0, multiple_of=2)
    """Samples from one frame to the next. Default: 12.5 ms at any rate."""
    mel_bins: int = Field(80, ge=4, le=256)
    """Mel channels."""
    fmin: Annotated[NonNegativeFloat, OnInitFrom.REFUSE] = 0
    """The lowest frequency, in Hz."""
    fmax: Annotated[PositiveFloat | None, OnInitFrom.REFUSE] = None
    """The highest frequency. Default: half the sample rate."""
    mel_style: Annotated[Literal["standard", "paddlespeech"], OnInitFrom.REFUSE] = "standard"
    """`paddlespeech` has its framing and log10, as its models need, and takes any even `n_fft`."""
    win_length: Annotated[PositiveInt | None, OnInitFrom.REFUSE] = None
    """With `mel_style: paddlespeech`, a window that is shorter than `n_fft`."""
    trim_silence: bool = False
    """Cut the silence at both ends of each recording down to 0.1 s."""
    loudness: float | None = Field(None, ge=-60, le=-6)
    """Scale each recording to this loudness in LUFS, such as -23. `null` keeps its level."""

    @model_validator(mode="after")
    def _follows_the_rate(self) -> "MelData":
        """Give the window and the hop that are not set the same duration at every sample rate."""
        given = self.model_fields_set
        # The settings are frozen, and a default cannot depend on another key.
        if "hop_length" not in given:
            hop = _default_hop(self.sample_rate, self.n_fft if "n_fft" in given else None)
            object.__setattr__(self, "hop_length", hop)
        if "n_fft" not in given:
            step = 2 * self.hop_length
            steps = max(1, round(_WINDOW_SECONDS * self.sample_rate / step))
            object.__setattr__(self, "n_fft", steps * step)
        return self

    @model_validator(mode="after")
    def _fits_together(self) -> "MelData":
        if self.mel_style == "paddlespeech":
            window = self.win_length or self.n_fft
            if self.n_fft % 2 or not 2 * self.hop_length <= window <= self.n_fft:
                raise ValueError("make n_fft even, and keep win_length from 2 hops up to n_fft")
        elif self.win_length:
            raise ValueError("win_length needs mel_style: paddlespeech")
        elif self.n_fft % (2 * self.hop_length):
            raise ValueError("make n_fft an even multiple of hop_length, such as 4 times it")
        if not self.fmin < (self.fmax or self.sample_rate / 2) <= self.sample_rate / 2:
            raise ValueError("keep fmin below fmax, and fmax within half the sample rate")
        return self

    def mel(self) -> Mel:
        fmax = self.fmax or self.sample_rate / 2
        common = self.sample_rate, self.n_fft, self.hop_length, self.mel_bins, self.fmin, fmax
        if self.mel_style == "paddlespeech":
            return PaddleSpeechMel(*common, self.win_length or self.n_fft)
        return Mel(*common)

    def preparation(self) -> Preparation | None:
        if not self.trim_silence and self.loudness is None:
            return None
        return Preparation(self.sample_rate, self.trim_silence, self.loudness)


class VocoderData(MelData):
    crop_seconds: PositiveFloat = 0.5
    """How much of each utterance an epoch trains on. Shorter ones are padded with silence."""


@dataclass(frozen=True)
class VoiceFeatures:
    mel: Mel

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """[samples] -> [frames, mel_bins + 2]: log mel, log pitch, energy."""
        log_mel = self.mel(samples)
        pitch = log_pitch(samples, self.mel.sample_rate, self.mel.times(len(log_mel)))
        return np.column_stack([log_mel, pitch, self.mel.energy(samples, log_mel)])


@dataclass(frozen=True)
class MelAndSamples:
    mel: Mel

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """[samples] -> [frames, mel_bins + hop_length], so that one crop takes both."""
        log_mel = self.mel(samples)
        hops = np.pad(samples, (0, len(log_mel) * self.mel.hop_length - len(samples)))
        return np.concatenate([log_mel, hops.reshape(-1, self.mel.hop_length)], axis=1)


class MelFrontend(Frontend):
    """A voice's targets: log mel, pitch and energy, with global normalisation."""

    def __init__(self, data: MelData, statistics: Statistics = NEUTRAL) -> None:
        super().__init__(data, statistics)
        self.mel = data.mel()
        self.extract = VoiceFeatures(self.mel)

    def frames(self, samples: int) -> int:
        return self.mel.frames(samples)

    def fit(self, features: Iterable[np.ndarray]) -> Frontend:
        mean = self.statistics.mean
        deviation = self.statistics.deviation
        if not np.array_equal(mean[PITCH:], TYPICAL_PROSODY.mean):
            return super().fit(features)
        prosody = Statistics.measure(matrix[:, PITCH:] for matrix in features)
        return type(self)(self.data, Statistics(mean[:PITCH], deviation[:PITCH]).join(prosody))

    def denormalise(self, log_mel: np.ndarray) -> np.ndarray:
        """Normalised [frames, mel_bins] on the scale that a vocoder takes."""
        return log_mel * self.statistics.deviation[:PITCH] + self.statistics.mean[:PITCH]


class VocoderFrontend(Frontend):
    """A vocoder's input and target side by side: each frame's log mel, then its samples."""

    is_normalised = False
    data: VocoderData

    def __init__(self, data: VocoderData, statistics: Statistics = NEUTRAL) -> None:
        super().__init__(data, statistics)
        self.mel = data.mel()
        self.extract = MelAndSamples(self.mel)

    def frames(self, samples: int) -> int:
        return self.mel.frames(samples)

    def __call__(self, features: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        """In training, a random crop of `crop_seconds`, padded with silence if need be."""
        if not rng:
            return features
        frames = self.frames(round(self.data.crop_seconds * self.data.sample_rate) or 1)
        start = rng.integers(max(0, len(features) - frames) + 1)
        crop = features[start : start + frames]
        padded = np.pad(crop, ((0, frames - len(crop)), (0, 0)))
        padded[len(crop) :, : self.data.mel_bins] = self.mel.silence
        return padded


class NormalisingVocoderFrontend(VocoderFrontend):
    """It also has the statistics of the log mel, for a network that normalises its own input."""

    is_normalised = True

    def fit(self, features: Iterable[np.ndarray]) -> Frontend:
        return super().fit(matrix[:, : self.data.mel_bins] for matrix in features)
