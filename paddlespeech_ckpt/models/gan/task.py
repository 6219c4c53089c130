"""The GAN objective: a mel loss, with adversarial and feature-matching losses after warm-up."""

import functools

import numpy as np
from paddle import Tensor, nn

from ...data.batching.batch import Batch, Example
from ...data.frontends.mel import MelData
from ...data.utterance import Utterance
from ...modules.discriminators import DiscriminatorGroup
from ...modules.spectra import LogMel
from ...schema import Recipe
from ...tasks.base import Losses, Task
from ...tasks.vocoder import VocoderTask
from .settings import GanSettings


class GanTask(Task):
    """A subclass builds the generator, which is its network, and the discriminators."""

    network_name = "generator"

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        self._gan = recipe.section("gan", GanSettings)
        self._mel = recipe.section("data", MelData).mel()

    def build_discriminators(self) -> DiscriminatorGroup | None:
        """None trains with the mel loss alone."""
        raise NotImplementedError

    def build_log_mel(self) -> LogMel:
        """The transform of the mel loss."""
        return LogMel(self._mel)

    def auxiliary_networks(self) -> dict[str, nn.Layer]:
        return {} if self._discriminators is None else {"discriminator": self._discriminators}

    def is_trained(self, network_name: str, step: int) -> bool:
        return network_name == self.network_name or step > self._gan.warmup_steps

    def gan_losses(
        self, real: Tensor, generated: Tensor, step: int | None, real_mel: Tensor | None = None
    ) -> Losses:
        """The objective of both networks.

        Args:
            real: [batch, samples].
            generated: likewise.
            step: the training step. Validation has none, and does without the discriminators.
            real_mel: the log mel of `real`, if it is known from a longer recording.
        """
        gan = self._gan
        if real_mel is None:
            real_mel = self._log_mel(real)
        mel = (self._log_mel(generated) - real_mel).abs().mean()
        if not self.is_trained("discriminator", step or 0) or self._discriminators is None:
            return {"loss": gan.mel_weight * mel, "mel": mel}
        terms = self._discriminators(real, generated)
        generator = (
            gan.mel_weight * mel + gan.feature_weight * terms["feature"] + terms["adversarial"]
        )
        return {"loss": generator + terms["discriminator"], "mel": mel} | terms

    # Only training needs these two, so synthesis does not pay for building them.

    @functools.cached_property
    def _discriminators(self) -> DiscriminatorGroup | None:
        return self.build_discriminators()

    @functools.cached_property
    def _log_mel(self) -> LogMel:
        return self.build_log_mel()


class GanVocoderTask(GanTask, VocoderTask):
    def example(
        self, utterance: Utterance, features: np.ndarray, rng: np.random.Generator | None
    ) -> Example:
        log_mel, hops = np.split(self.assets.frontend(features, rng), [self._mel.mel_bins], axis=1)
        return {"mel": log_mel, "samples": hops.ravel()}

    def loss(self, network: nn.Layer, batch: Batch) -> Losses:
        return self.gan_losses(batch["samples"], network(batch["mel"]), batch.get("step"))

    def export_inputs(self, length: int) -> dict[str, np.ndarray]:
        shape = (length % 2 + 1, length, self._mel.mel_bins)
        return {"log_mel": np.random.default_rng(0).normal(-5, 1, shape).astype(np.float32)}
