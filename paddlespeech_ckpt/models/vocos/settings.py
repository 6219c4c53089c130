from pydantic import Field, PositiveInt

from ...audio.mel import Mel
from ...config.section import CheckedSection
from ...data.frontends.mel import VocoderData
from ...modules.settings import DiscriminatorSettings
from ...schema import Recipe


class VocosSettings(CheckedSection):
    name: str = "vocos"
    width: PositiveInt = 512
    """Size of each frame's vector."""
    feed_forward: PositiveInt = 1536
    """Width inside a block."""
    layers: PositiveInt = 8
    """ConvNeXt blocks."""
    griffin_lim: int = Field(0, ge=0, le=32)
    """Iterations that find the phase for the network's magnitudes. With 0, it learns the phase."""
    discriminator: DiscriminatorSettings = DiscriminatorSettings()

    def check(self, recipe: Recipe) -> None:
        data = recipe.section("data", VocoderData)
        if data.mel_style != "standard":
            raise recipe.error("data.mel_style", "Vocos has only 'standard'. Train a HiFi-GAN.")
        shortest = (2 * edge_frames(data.mel()) + 1) * data.hop_length / data.sample_rate
        if self.griffin_lim and data.crop_seconds < shortest:
            problem = f"a crop must hold a whole window. Make it at least {shortest:g}."
            raise recipe.error("data.crop_seconds", problem)


def edge_frames(mel: Mel) -> int:
    """The frames at each end of a crop whose windows reach beyond it."""
    return mel.frames(mel.margin)
