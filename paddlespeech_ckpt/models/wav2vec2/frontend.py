"""The waveform itself as a model's input, and the time masks that go with it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...data.frontends.base import Frontend
from ...errors import InputError
from .architecture import PREPROCESSOR, PROCESSOR, Architecture, model_name, read_json
from .settings import Wav2Vec2Data

VARIANCE_FLOOR = 1e-7  # as in transformers


def preprocessor_keys(files: Mapping[str, bytes]) -> dict[str, Any]:
    """What the pretrained model says about its input."""
    keys = read_json(files, PROCESSOR).get("feature_extractor") or read_json(files, PREPROCESSOR)
    if not isinstance(keys, dict):
        raise InputError(
            f"feature_extractor in {PROCESSOR} of {model_name(files)} holds no keys. Download the "
            "file again."
        )
    return keys


class WaveformFrontend(Frontend):
    """Gives the samples [samples]. Its frames are those that the network's convolutions make.

    Args:
        data: the recipe's `data` section.
        architecture: the network's shape.
        is_standardised: whether each utterance is scaled to a mean of 0 and a variance of 1.
    """

    is_cached = False
    is_normalised = False

    data: Wav2Vec2Data

    def __init__(
        self, data: Wav2Vec2Data, architecture: Architecture, is_standardised: bool
    ) -> None:
        super().__init__(data)
        self.extract = np.asarray
        self.architecture = architecture
        self.is_standardised = is_standardised

    @classmethod
    def load(cls, data: Any, files: Mapping[str, bytes]) -> Frontend:
        keys = preprocessor_keys(files)
        rate = keys.get("sampling_rate", 16000)
        if rate != data.sample_rate:
            raise InputError(
                f"data.sample_rate is {data.sample_rate}, and {model_name(files)} takes {rate} Hz. "
                f"Set it to {rate}; your audio is resampled to that."
            )
        return cls(data, Architecture.read(files), keys.get("do_normalize", True))

    @property
    def frame_seconds(self) -> float:
        return self.architecture.hop() / self.data.sample_rate

    def frames(self, samples: int) -> int:
        return max(1, self.architecture.frames(samples))

    def __call__(self, features: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        samples = features.astype(np.float32)
        if self.is_standardised:
            samples = (samples - samples.mean()) / np.sqrt(samples.var() + VARIANCE_FLOOR)
        # A clip that is shorter than one frame is filled up, since the network needs a frame.
        return np.pad(samples, (0, max(0, self.architecture.span() - len(samples))))

    def time_mask(self, samples: int, rng: np.random.Generator) -> np.ndarray:
        """[frames] for an utterance of so many samples: 1 where training hides a frame, else 0."""
        mask = np.zeros(self.frames(samples), np.float32)
        settings = self.data.time_masks
        if settings and len(mask) > settings.frames:
            # Rounding at random keeps the share right on average, also for short utterances.
            count = int(settings.share * len(mask) / settings.frames + rng.random())
            for start in rng.integers(len(mask) - settings.frames + 1, size=count):
                mask[start : start + settings.frames] = 1
        return mask
