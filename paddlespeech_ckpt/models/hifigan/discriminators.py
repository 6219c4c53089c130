"""HiFi-GAN's multi-scale and multi-period discriminators, with its least-squares losses."""

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ...modules.discriminators import DiscriminatorGroup, activations
from ...modules.precision import at_least_fp32
from .network import Conv
from .settings import HifiGanDiscriminatorSettings


class Scale(nn.Layer):
    """A discriminator on the waveform, after its sample rate has been halved `halvings` times."""

    def __init__(self, halvings: int, settings: HifiGanDiscriminatorSettings) -> None:
        super().__init__()
        self.halvings = halvings
        width = settings.scale_channels
        self.layers = nn.LayerList([Conv(1, width, 15)])
        for number, stride in enumerate(settings.scale_strides):
            wider = min(2 * width, settings.max_scale_channels) if number else width
            self.layers.append(Conv(width, wider, 41, stride=stride, groups=16 if number else 4))
            width = wider
        wider = min(2 * width, settings.max_scale_channels)
        self.layers.extend([Conv(width, wider, 5), Conv(wider, 1, 3)])

    def forward(self, samples: Tensor) -> list[Tensor]:
        x = samples.unsqueeze(1)
        for _ in range(self.halvings):
            x = F.avg_pool1d(x, 4, stride=2, padding=2)
        return activations(self.layers, x)


class Period(nn.Layer):
    """A discriminator that treats every `period`-th sample as a separate member of the batch."""

    def __init__(self, period: int, settings: HifiGanDiscriminatorSettings) -> None:
        super().__init__()
        self.period = period
        self.layers = nn.LayerList()
        width, wider = 1, settings.period_channels
        for stride in settings.period_strides:
            self.layers.append(Conv(width, wider, 5, stride=stride))
            width, wider = wider, min(4 * wider, settings.max_period_channels)
        self.layers.append(Conv(width, 1, 2))

    def forward(self, samples: Tensor) -> list[Tensor]:
        padding = [0, -samples.shape[1] % self.period]
        x = F.pad(samples.unsqueeze(1), padding, "reflect", data_format="NCL")
        phases = x.reshape([len(samples), -1, self.period]).transpose([0, 2, 1])
        return activations(self.layers, phases.reshape([len(samples) * self.period, 1, -1]))


class HifiGanDiscriminators(DiscriminatorGroup):
    def __init__(self, settings: HifiGanDiscriminatorSettings) -> None:
        scales = (Scale(halvings, settings) for halvings in range(settings.scales))
        super().__init__([*scales, *(Period(period, settings) for period in settings.periods)])

    def error(self, scores: Tensor, is_real: bool) -> Tensor:
        return (at_least_fp32(scores) - float(is_real)).square().mean()

    def matched(self, maps: list[Tensor]) -> list[Tensor]:
        return maps[:-1]

    def combine(self, terms: list[Tensor]) -> Tensor:
        return paddle.add_n(terms)
