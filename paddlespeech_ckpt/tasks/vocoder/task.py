"""A GAN vocoder."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat

from ...audio.mel import FLOOR, Mel
from ...config.section import Section
from ...data.utterance import Utterance
from ...models import build
from ...models.settings import VocosSettings
from ..base import Batch, Scores
from ..mel_task import MelData, MelTask


class VocoderData(MelData):
    crop_seconds: PositiveFloat = 0.5
    """How much of each utterance an epoch trains on. Shorter ones are padded with silence."""


class GanSettings(Section):
    warmup_steps: NonNegativeInt = 0
    """Steps on which the generator learns from the mel loss alone."""
    mel_weight: PositiveFloat = 45
    """Weight of the mel loss, against 1 for the adversarial loss."""
    feature_weight: NonNegativeFloat = 2
    """Weight of the feature-matching loss."""


@dataclass(frozen=True)
class MelAndSamples:
    mel: Mel

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """[samples] -> [frames, mel_bins + hop_length], so that one crop takes both."""
        hops = np.pad(samples, (0, -len(samples) % self.mel.hop_length))
        return np.concatenate([self.mel(samples), hops.reshape(-1, self.mel.hop_length)], axis=1)


class VocoderTask(MelTask):
    Data = VocoderData
    Model: ClassVar[Mapping[str, type[Section]]] = {"vocos": VocosSettings}
    extra_sections: ClassVar[Mapping[str, type[Section]]] = {"gan": GanSettings}
    metric = "dev/mel_distance"

    def reject(self, utterance: Utterance, speed: float | None) -> str | None:
        return None  # it needs no text

    def extractor(self) -> MelAndSamples:
        return MelAndSamples(self.mel)

    def batched_seconds(self, utterance: Utterance) -> float:
        return self.data.crop_seconds

    def fit(self, train: Sequence[Utterance], features: Iterable[np.ndarray]) -> dict[str, bytes]:
        return {}

    def load_files(self, files: Mapping[str, bytes]) -> None:
        pass

    def example(
        self, utterance: Utterance, features: np.ndarray, rng: np.random.Generator | None
    ) -> dict[str, Any]:
        missing = 0
        if rng:
            frames = self.mel.frames(round(self.data.crop_seconds * self.data.sample_rate) or 1)
            features = features[rng.integers(max(0, len(features) - frames) + 1) :][:frames]
            missing = frames - len(features)
        log_mel, hops = np.split(features, [self.data.mel_bins], axis=1)
        return {
            "mel": np.pad(log_mel, ((0, missing), (0, 0)), constant_values=np.log(FLOOR)),
            "samples": np.pad(hops, ((0, missing), (0, 0))).ravel(),
        }

    def build_model(self) -> Any:
        return build(self.recipe.model, self.mel)

    def build_models(self) -> dict[str, Any]:
        from ...models.discriminators import Discriminators
        from ...models.spectra import LogMel

        generator = self.build_model()
        self._log_mel = LogMel(self.mel)
        self._discriminators = Discriminators(self.recipe.model.discriminator)
        return {"generator": generator, "discriminator": self._discriminators}

    def is_trained(self, model_name: str, step: int) -> bool:
        return model_name == "generator" or step > self.recipe.gan.warmup_steps

    def loss(self, model: Any, batch: Batch) -> dict[str, Any]:
        gan, real, generated = self.recipe.gan, batch["samples"], model(batch["mel"])
        mel = (self._log_mel(generated) - self._log_mel(real)).abs().mean()
        if not self.is_trained("discriminator", batch["step"]):
            return {"loss": gan.mel_weight * mel, "mel": mel}
        terms = self._discriminators(real, generated)
        generator = (
            gan.mel_weight * mel + gan.feature_weight * terms["feature"] + terms["adversarial"]
        )
        return {"loss": generator + terms["discriminator"], "mel": mel} | terms

    def score(self, model: Any, batch: Batch) -> Scores:
        gaps = [np.abs(self.mel(samples) - real) for samples, real in self._copies(model, batch)]
        return {"mel_distance": (sum(gap.sum() for gap in gaps), sum(gap.size for gap in gaps))}

    def preview(self, model: Any, batch: Batch) -> dict[str, Any]:
        shown: dict[str, Any] = {}
        for n, (samples, real) in enumerate(self._copies(model, batch)):
            shown |= self.show(n, samples, self.mel(samples), real)
        return shown

    def _copies(self, model: Any, batch: Batch) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each utterance's generated samples and real log mel, made without the padding."""
        mels = [
            batch["mel"][n : n + 1, :size] for n, size in enumerate(batch["mel_lengths"].tolist())
        ]
        return [(model(mel)[0].numpy(), mel[0].numpy()) for mel in mels]

    def for_inference(self, model: Any) -> Any:
        from .vocoder import Vocoder

        return Vocoder(self.mel, model)

    def export_inputs(self, length: int) -> dict[str, np.ndarray]:
        shape = (length % 2 + 1, length, self.data.mel_bins)
        return {"log_mel": np.random.default_rng(0).normal(-5, 1, shape).astype(np.float32)}
