"""Each model's keys. They stand apart from the models, so a recipe is checked without Paddle."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, PositiveInt, model_validator

from ..config.section import Section

Dropout = Annotated[float, Field(ge=0, lt=1)]


class DeepSpeech2Settings(Section):
    name: str = "deepspeech2"
    subsampling: Literal[1, 2, 3, 4] = 2
    """Feature frames for each output frame."""
    planes: PositiveInt | None = None
    """Subsample with so many 2-D filters over time and frequency; `null` is over time alone."""
    channels: PositiveInt = 128
    """Width of the subsampled frames."""
    layers: PositiveInt = 2
    """Bidirectional GRU layers."""
    hidden: PositiveInt = 128
    """Units of a GRU, in each direction."""
    dropout: Dropout = 0.1
    """Dropout before each GRU and before the output."""


def _odd(kernel: int) -> int:
    if kernel % 2 == 0:
        raise ValueError("write an odd number")
    return kernel


Kernel = Annotated[PositiveInt, AfterValidator(_odd)]


class _Attending(Section):
    name: str
    width: PositiveInt = 256
    """Size of each frame's and token's vector."""
    heads: PositiveInt = 4
    """Attention heads."""
    dropout: Dropout = 0.1
    """Dropout on each block's output."""

    @model_validator(mode="after")
    def _heads_divide_the_width(self) -> "_Attending":
        if self.width % (2 * self.heads):
            raise ValueError(
                f"width has to be a multiple of twice the heads, so of {2 * self.heads}"
            )
        return self


class ConformerSettings(_Attending):
    subsampling: Literal[1, 2, 3, 4] = 4
    """Feature frames for each output frame."""
    planes: PositiveInt | None = None
    """Subsample with so many 2-D filters over time and frequency; `null` is over time alone."""
    layers: PositiveInt = 12
    """Encoder blocks."""
    decoder_layers: PositiveInt = 6
    """Decoder blocks."""
    feed_forward: PositiveInt = 2048
    """Width inside the feed-forward parts."""
    kernel: Kernel = 15
    """Frames that a block's convolution sees."""
    ctc_weight: float = Field(0.3, gt=0, lt=1)
    """CTC's share of the loss; the decoder has the rest."""
    label_smoothing: float = Field(0.1, ge=0, lt=1)
    """The share of the decoder's target that is spread over all tokens."""


class FastSpeech2Settings(_Attending):
    encoder_layers: PositiveInt = 4
    """Blocks over the tokens."""
    decoder_layers: PositiveInt = 4
    """Blocks over the frames."""
    feed_forward: PositiveInt = 1024
    """Width inside a block's convolution."""
    kernel: Kernel = 3
    """Positions that this convolution sees."""
    predictor_width: PositiveInt = 256
    """Width of the duration, pitch and energy predictors."""
    reduction: PositiveInt = 1
    """Frames that the decoder makes at each position; more is faster."""


class DiscriminatorSettings(Section):
    periods: tuple[PositiveInt, ...] = Field((2, 3, 5, 7, 11), min_length=1)
    """One waveform discriminator for each."""
    period_channels: tuple[PositiveInt, ...] = Field((32, 128, 512, 1024), min_length=1)
    """Their layers' widths."""
    resolutions: tuple[Annotated[int, Field(gt=0, multiple_of=8)], ...] = (512, 1024, 2048)
    """One spectrogram discriminator for each of these window sizes."""
    resolution_channels: PositiveInt = 64
    """Their width."""


class VocosSettings(Section):
    name: str = "vocos"
    width: PositiveInt = 512
    """Size of each frame's vector."""
    feed_forward: PositiveInt = 1536
    """Width inside a block."""
    layers: PositiveInt = 8
    """ConvNeXt blocks."""
    discriminator: DiscriminatorSettings = DiscriminatorSettings()
