"""Vocos and its discriminators."""

from paddle import nn

from ...modules.discriminators import Discriminators
from ..gan.model import GanVocoderModel
from .network import Vocos
from .settings import VocosSettings


class VocosModel(GanVocoderModel):
    def build_network(self) -> nn.Layer:
        return Vocos(self.recipe.section("model", VocosSettings), self._mel)

    def build_discriminators(self) -> Discriminators:
        return Discriminators(self.recipe.section("model", VocosSettings).discriminator)
