from typing import Literal

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from ....config.section import Section

Part = Literal["text_encoder", "duration_predictor", "flow", "decoder"]


class TuningSettings(Section):
    encoder_steps: NonNegativeInt = 600
    """Steps of the first stage, in which a new posterior encoder learns from the voice's speech."""
    encoder_rate_factor: PositiveFloat = 10
    """That stage begins at so many times the learning rate, and falls to zero."""
    encoder_layers: PositiveInt = 6
    """WaveNet layers of that encoder."""
    encoder_width: PositiveInt = 128
    """Their width."""
    frozen: tuple[Part, ...] = ("text_encoder", "flow")
    """Parts that stay as they are, which keeps the voice clear. For a new language, write `[]`."""
    use_discriminators: bool = False
    """Whether the second stage trains against `model.discriminator`, which begins untrained."""
