"""Vocos, its discriminators, and the loss on its magnitudes."""

import functools

from paddle import Tensor, nn

from ...data.batching.batch import Batch
from ...modules.discriminators import Discriminators
from ...modules.precision import without_autocast
from ...modules.spectra import Magnitudes
from ...schema import Recipe
from ...tasks.base import Losses
from ..gan.task import GanVocoderTask
from .network import Vocos
from .settings import VocosSettings, edge_frames

_QUIET = 1e-6  # The square root has no slope at zero.


class VocosTask(GanVocoderTask):
    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        self._settings = recipe.section("model", VocosSettings)

    def build_model(self) -> nn.Layer:
        return Vocos(self._settings, self._mel)

    def build_discriminators(self) -> Discriminators:
        return Discriminators(self._settings.discriminator)

    def loss(self, network: nn.Layer, batch: Batch) -> Losses:
        if not self._settings.griffin_lim:
            return super().loss(network, batch)
        magnitude, _ = network.analyse(batch["mel"])
        error = self._magnitude_error(magnitude, batch["samples"])
        terms = {"loss": self._gan.mel_weight * error, "magnitude": error}
        # Only the discriminators need samples, and Griffin-Lim costs more than the network.
        if not self.is_trained("discriminator", batch.get("step", 0)):
            return terms
        gan = self.gan_losses(batch["samples"], network.to_samples(magnitude), batch["step"])
        return gan | terms | {"loss": gan["loss"] + terms["loss"]}

    def _magnitude_error(self, magnitude: Tensor, samples: Tensor) -> Tensor:
        """The squared error of square roots, which follow loudness better than logarithms do."""
        with without_autocast():
            error = (magnitude + _QUIET).sqrt() - (self._magnitudes(samples) + _QUIET).sqrt()
        edge = edge_frames(self._mel)
        return (error * error)[:, edge:-edge].mean()

    @functools.cached_property
    def _magnitudes(self) -> Magnitudes:
        return Magnitudes(self._mel.n_fft, self._mel.hop_length)
