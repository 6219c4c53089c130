"""HiFi-GAN's multi-scale and multi-period discriminators, with its least-squares losses."""

from collections.abc import Sequence

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ...modules.convolutions import to_fast_layout
from ...modules.discriminators import DiscriminatorGroup, activations
from ...modules.precision import at_least_fp32
from .network import Conv
from .settings import HifiGanDiscriminatorSettings


class Scale(nn.Layer):
    """A discriminator on the waveform, after its sample rate has been halved `halvings` times."""

    def __init__(self, halvings: int, layers: Sequence[Conv]) -> None:
        super().__init__()
        self.halvings = halvings
        self.layers = nn.LayerList(layers)

    def forward(self, samples: Tensor) -> list[Tensor]:
        x = samples.unsqueeze(1)
        for _ in range(self.halvings):
            x = F.avg_pool1d(x, 4, stride=2, padding=2)
        return activations(self.layers, to_fast_layout(x.reshape([len(x), -1, 1])))


class Period(nn.Layer):
    """A discriminator that treats every `period`-th sample as a separate member of the batch."""

    def __init__(self, period: int, layers: Sequence[Conv]) -> None:
        super().__init__()
        self.period = period
        self.layers = nn.LayerList(layers)

    def forward(self, samples: Tensor) -> list[Tensor]:
        padding = [0, -samples.shape[1] % self.period]
        x = F.pad(samples.unsqueeze(1), padding, "reflect", data_format="NCL")
        phases = x.reshape([len(samples), -1, self.period]).transpose([0, 2, 1])
        signals = phases.reshape([len(samples) * self.period, -1, 1])
        return activations(self.layers, to_fast_layout(signals))


class LeastSquaresGroup(DiscriminatorGroup):
    """Discriminators with the least-squares loss, summed over the parts."""

    def error(self, scores: Tensor, is_real: bool) -> Tensor:
        return (at_least_fp32(scores) - float(is_real)).square().mean()

    def combine(self, terms: list[Tensor]) -> Tensor:
        return paddle.add_n(terms)


class HifiGanDiscriminators(LeastSquaresGroup):
    def __init__(self, settings: HifiGanDiscriminatorSettings) -> None:
        scales = (Scale(halvings, _scale_layers(settings)) for halvings in range(settings.scales))
        periods = (Period(period, _period_layers(settings)) for period in settings.periods)
        super().__init__([*scales, *periods])

    def matched(self, maps: list[Tensor]) -> list[Tensor]:
        return maps[:-1]


def _scale_layers(settings: HifiGanDiscriminatorSettings) -> list[Conv]:
    width = settings.scale_channels
    layers = [Conv(1, width, 15)]
    for number, stride in enumerate(settings.scale_strides):
        wider = min(2 * width, settings.max_scale_channels) if number else width
        layers.append(Conv(width, wider, 41, stride=stride, groups=16 if number else 4))
        width = wider
    wider = min(2 * width, settings.max_scale_channels)
    return [*layers, Conv(width, wider, 5), Conv(wider, 1, 3)]


def _period_layers(settings: HifiGanDiscriminatorSettings) -> list[Conv]:
    layers = []
    width = 1
    wider = settings.period_channels
    for stride in settings.period_strides:
        layers.append(Conv(width, wider, 5, stride=stride))
        width = wider
        wider = min(4 * wider, settings.max_period_channels)
    return [*layers, Conv(width, 1, 2)]
