from pydantic import PositiveInt

from ...frontends.mel import MelData
from ...modules.settings import DiscriminatorSettings
from ...schema import CheckedSection, Recipe


class VocosSettings(CheckedSection):
    name: str = "vocos"
    width: PositiveInt = 512
    """Size of each frame's vector."""
    feed_forward: PositiveInt = 1536
    """Width inside a block."""
    layers: PositiveInt = 8
    """ConvNeXt blocks."""
    discriminator: DiscriminatorSettings = DiscriminatorSettings()

    def check(self, recipe: Recipe) -> None:
        if recipe.section("data", MelData).mel_style != "standard":
            raise recipe.error("data.mel_style", "Vocos has only 'standard'. Train a HiFi-GAN.")
