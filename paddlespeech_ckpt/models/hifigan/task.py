"""HiFi-GAN and its discriminators."""

from collections.abc import Mapping

import numpy as np
from paddle import nn

from ..gan.task import GanVocoderTask
from .conversion import convert_weights
from .discriminators import HifiGanDiscriminators
from .network import HifiGan
from .settings import HifiGanSettings


class HifiGanTask(GanVocoderTask):
    @property
    def _settings(self) -> HifiGanSettings:
        return self.recipe.section("model", HifiGanSettings)

    def build_model(self) -> nn.Layer:
        return HifiGan(self._settings, self._mel, self.assets.frontend.statistics)

    def build_discriminators(self) -> HifiGanDiscriminators:
        return HifiGanDiscriminators(self._settings.discriminator)

    def from_pretrained(self, foreign: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return convert_weights(foreign, self._settings.discriminator)
