"""The multi-period (arXiv 2010.05646) and multi-resolution (arXiv 2106.07889) discriminators."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from .precision import cast
from .settings import DiscriminatorSettings
from .spectra import Magnitudes


def activations(layers: nn.LayerList, x: Tensor) -> list[Tensor]:
    """Return each layer's output. The last is the score, which is higher for real speech."""
    outputs = []
    for layer in layers[:-1]:
        x = F.leaky_relu(layer(x), 0.1)
        outputs.append(x)
    return [*outputs, layers[-1](x)]


class Period(nn.Layer):
    """A period discriminator, which treats every `period`-th sample as a separate signal."""

    def __init__(self, period: int, channels: tuple[int, ...]) -> None:
        super().__init__()
        self.period = period
        self.layers = nn.LayerList(
            nn.Conv2D(a, b, (5, 1), stride=(3, 1), padding=(2, 0))
            for a, b in itertools.pairwise((1, *channels))
        )
        self.layers.append(nn.Conv2D(channels[-1], 1, (3, 1), padding=(1, 0)))

    def forward(self, samples: Tensor) -> list[Tensor]:
        padded = F.pad(samples, [0, 0, 0, -samples.shape[1] % self.period])
        return activations(self.layers, padded.reshape([len(samples), 1, -1, self.period]))


class Resolution(nn.Layer):
    """A discriminator on the magnitude spectrogram at one resolution."""

    def __init__(self, n_fft: int, channels: int) -> None:
        super().__init__()
        self.magnitudes = Magnitudes(n_fft, n_fft // 4)
        self.layers = nn.LayerList(
            nn.Conv2D(inputs, channels, (3, 5), stride=(stride, 2), padding=(1, 2))
            for inputs, stride in ((1, 2), (channels, 1), (channels, 2))
        )
        self.layers.append(nn.Conv2D(channels, 1, 3, padding=1))

    def forward(self, samples: Tensor) -> list[Tensor]:
        return activations(self.layers, self.magnitudes(samples).sqrt().unsqueeze(1))


class DiscriminatorGroup(nn.Layer):
    """Discriminators that each map [batch, samples] to their `activations`, and their losses."""

    def __init__(self, parts: Iterable[nn.Layer]) -> None:
        super().__init__()
        # The attribute keeps this name because checkpoints store paths such as `judges.0`.
        self.judges = nn.LayerList(parts)

    def forward(self, real: Tensor, generated: Tensor) -> dict[str, Tensor]:
        """Return the adversarial and feature-matching losses for [batch, samples].

        The "discriminator" loss has gradients only for the discriminators. The "adversarial" and
        "feature" losses have them only for the generator. One backward pass over their sum
        therefore serves both optimizers.
        """
        losses: dict[str, list[Tensor]] = {"discriminator": [], "adversarial": [], "feature": []}
        both = paddle.concat([real, cast(generated.detach(), real.dtype)])
        for discriminator in self.judges:
            maps = discriminator(both)
            real_maps = [x.detach()[: len(x) // 2] for x in maps]
            real_scores, fake_scores = maps[-1].split(2)
            with _frozen(discriminator):
                fake_maps = discriminator(generated)
            errors = self.error(real_scores, True) + self.error(fake_scores, False)
            pairs = zip(self.matched(real_maps), self.matched(fake_maps), strict=True)
            losses["discriminator"].append(errors)
            losses["adversarial"].append(self.error(fake_maps[-1], True))
            losses["feature"].append(paddle.add_n([(a - b).abs().mean() for a, b in pairs]))
        return {name: self.combine(terms) for name, terms in losses.items()}

    def error(self, scores: Tensor, is_real: bool) -> Tensor:
        """How far the scores are from calling their input real, or generated."""
        raise NotImplementedError

    def matched(self, maps: list[Tensor]) -> list[Tensor]:
        """The activations that feature matching compares."""
        return maps

    def combine(self, terms: list[Tensor]) -> Tensor:
        """One loss from those of the parts."""
        raise NotImplementedError


class Discriminators(DiscriminatorGroup):
    """Period and resolution discriminators with the hinge loss, averaged over the parts."""

    def __init__(self, settings: DiscriminatorSettings) -> None:
        periods = (Period(period, settings.period_channels) for period in settings.periods)
        resolutions = (Resolution(n, settings.resolution_channels) for n in settings.resolutions)
        super().__init__([*periods, *resolutions])

    def error(self, scores: Tensor, is_real: bool) -> Tensor:
        return F.relu(1 - scores if is_real else 1 + scores).mean()

    def combine(self, terms: list[Tensor]) -> Tensor:
        return paddle.add_n(terms) / len(terms)


@contextmanager
def _frozen(layer: nn.Layer) -> Iterator[None]:
    trained = [parameter for parameter in layer.parameters() if not parameter.stop_gradient]
    for parameter in trained:
        parameter.stop_gradient = True
    try:
        yield
    finally:
        for parameter in trained:
            parameter.stop_gradient = False
