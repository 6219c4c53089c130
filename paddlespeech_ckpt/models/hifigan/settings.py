"""HiFi-GAN's keys."""

import math
from typing import Annotated, ClassVar

from pydantic import Field, NonNegativeInt, PositiveInt

from ...config.rules import OnInitFrom
from ...config.section import CheckedSection, Section
from ...data.frontends.mel import VocoderData
from ...modules.settings import Kernel
from ...pretrained.settings import PaddleSpeechKeys
from ...schema import Recipe

Sizes = Annotated[tuple[PositiveInt, ...], Field(min_length=1)]


class HifiGanDiscriminatorSettings(Section):
    scales: NonNegativeInt = 3
    """Scale discriminators, each on half the sample rate of the one before."""
    scale_channels: int = Field(128, gt=0, multiple_of=16)
    """Their first layer's width. Later layers double it, up to `max_scale_channels`."""
    max_scale_channels: int = Field(1024, gt=0, multiple_of=16)
    """Their largest width."""
    scale_strides: Sizes = (4, 4, 4, 4, 1)
    """The strides of their grouped convolutions."""
    periods: Sizes = (2, 3, 5, 7, 11)
    """One period discriminator for each."""
    period_channels: PositiveInt = 32
    """Their first layer's width. Each later layer has 4 times more, up to `max_period_channels`."""
    max_period_channels: PositiveInt = 1024
    """Their largest width."""
    period_strides: Sizes = (3, 3, 3, 3, 1)
    """The strides of their layers."""


class GeneratorSettings(Section):
    channels: PositiveInt = 512
    """Width at the frame rate. Each upsampling halves it."""
    kernel: Kernel = 7
    """Positions that the first and the last convolution see."""
    upsample_scales: tuple[Annotated[int, Field(ge=2)], ...] = ()
    """Factors whose product is `data.hop_length`. Default: up to four, of similar size."""
    block_kernels: tuple[Kernel, ...] = Field((3, 7, 11), min_length=1)
    """After each upsampling, one residual block for each of these kernel sizes."""
    block_dilations: Annotated[tuple[Sizes, ...], OnInitFrom.REFUSE] = ((1, 3, 5),) * 3
    """For each of those blocks, the dilations of its layers."""
    second_convolution: bool = True
    """Whether an undilated convolution follows each dilated one."""

    default_stages: ClassVar[int] = 4  # of upsampling, unless the scales are given

    def scales_for(self, hop_length: int) -> tuple[int, ...]:
        """`upsample_scales`, or else the hop's prime factors, merged into a few, largest first."""
        if self.upsample_scales:
            return self.upsample_scales
        scales = [1] * self.default_stages
        rest = hop_length
        primes = []
        for factor in range(2, hop_length + 1):
            while rest % factor == 0:
                primes.append(factor)
                rest //= factor
        for prime in reversed(primes):
            scales[scales.index(min(scales))] *= prime
        return tuple(sorted((scale for scale in scales if scale > 1), reverse=True))

    def check_sizes(self, recipe: Recipe, section: str, hop_length: int) -> None:
        """Raise an `InputError` about a key of the recipe's `section` that does not fit."""
        scales = self.scales_for(hop_length)
        if math.prod(scales) != hop_length:
            problem = f"their product has to be data.hop_length, which is {hop_length}."
            raise recipe.error(f"{section}.upsample_scales", problem)
        least = 2 ** len(scales)
        if self.channels < least:
            problem = f"each upsampling halves it. Write {least} or more."
            raise recipe.error(f"{section}.channels", problem)
        if len(self.block_dilations) != len(self.block_kernels):
            problem = "give one list for each of block_kernels."
            raise recipe.error(f"{section}.block_dilations", problem)


class HifiGanSettings(GeneratorSettings, PaddleSpeechKeys, CheckedSection):
    name: str = "hifigan"
    discriminator: HifiGanDiscriminatorSettings = HifiGanDiscriminatorSettings()

    def check(self, recipe: Recipe) -> None:
        data = recipe.section("data", VocoderData)
        self.check_sizes(recipe, "model", data.hop_length)
        window = data.n_fft / data.sample_rate
        if data.crop_seconds < window:
            problem = f"a crop has to fill a window of the mel loss. Write more than {window:.3g}."
            raise recipe.error("data.crop_seconds", problem)
