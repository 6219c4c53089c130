"""Each model's keys. They stand apart from the models, so a recipe is checked without Paddle."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from ..config.section import Section

Dropout = Annotated[float, Field(ge=0, lt=1)]


class DeepSpeech2Settings(Section):
    name: str = "deepspeech2"
    subsampling: Literal[1, 2, 4] = 2
    """Feature frames for each output frame."""
    channels: PositiveInt = 128
    """Width of the two convolutions."""
    layers: PositiveInt = 2
    """Bidirectional GRU layers."""
    hidden: PositiveInt = 128
    """Units of a GRU, in each direction."""
    dropout: Dropout = 0.1
    """Dropout before each GRU and before the output."""
