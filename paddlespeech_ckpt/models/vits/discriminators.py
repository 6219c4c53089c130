"""VITS's discriminators: one on the whole waveform, and HiFi-GAN's period discriminators."""

import itertools
from collections.abc import Sequence

from ..hifigan.discriminators import LeastSquaresGroup, Period, Scale
from ..hifigan.network import Conv
from .settings import GROUP_INPUTS, VitsDiscriminatorSettings


class VitsDiscriminators(LeastSquaresGroup):
    def __init__(self, settings: VitsDiscriminatorSettings) -> None:
        widths = settings.scale_channels
        scales = [Scale(0, _scale_layers(widths))] if widths else []
        periods = (Period(n, _period_layers(settings.period_channels)) for n in settings.periods)
        super().__init__([*scales, *periods])


def _scale_layers(widths: Sequence[int]) -> list[Conv]:
    grouped = (
        Conv(width, wider, 41, stride=4, groups=width // GROUP_INPUTS)
        for width, wider in itertools.pairwise(widths)
    )
    return [
        Conv(1, widths[0], 15),
        *grouped,
        Conv(widths[-1], widths[-1], 5),
        Conv(widths[-1], 1, 3),
    ]


def _period_layers(widths: Sequence[int]) -> list[Conv]:
    *strided, last = itertools.pairwise((1, *widths))
    layers = [Conv(width, wider, 5, stride=3) for width, wider in strided]
    return [*layers, Conv(*last, 5), Conv(widths[-1], 1, 3)]
