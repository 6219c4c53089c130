"""The parts of VITS, and synthesis with them.

A recording's latent vectors come from the posterior encoder, and the decoder turns them back into
samples. The flow maps them to a space in which each token has a normal distribution, its prior.
Synthesis draws from the priors, and goes back through the flow to the decoder.
"""

import paddle
from paddle import Tensor, nn

from ...modules.masks import zero_padding
from ...modules.precision import at_least_fp32, cast
from ..hifigan.network import Generator
from .alignment import expand
from .durations import DurationPredictor
from .layers import Gaussian, Noise, WaveNet, speaker_projection
from .settings import VitsSettings
from .text_encoder import TextEncoder


class Flow(nn.Layer):
    """An invertible map of [batch, frames, latent_width] that keeps volumes.

    Each coupling adds a function of the first half of the channels to the second half, and then
    reverses the channels' order.
    """

    def __init__(self, settings: VitsSettings, speaker_width: int) -> None:
        super().__init__()
        half = settings.latent_width // 2
        self.couplings = nn.LayerList(
            WaveNet(
                half,
                half,
                width=settings.width,
                layers=settings.flow_layers,
                speaker_width=speaker_width,
                output_gain=0,
            )
            for _ in range(settings.flow_couplings)
        )

    def forward(self, x: Tensor, lengths: Tensor, speaker: Tensor | None) -> Tensor:
        """From the decoder's space to the prior's."""
        for coupling in self.couplings:
            kept, moved = x.split(2, axis=2)
            moved = moved + at_least_fp32(coupling(kept, lengths, speaker))
            x = paddle.concat([kept, moved], axis=2).flip(2)
        return x

    def inverse(self, x: Tensor, lengths: Tensor, speaker: Tensor | None) -> Tensor:
        """From the prior's space to the decoder's."""
        for number in range(len(self.couplings) - 1, -1, -1):
            kept, moved = x.flip(2).split(2, axis=2)
            moved = moved - at_least_fp32(self.couplings[number](kept, lengths, speaker))
            x = paddle.concat([kept, moved], axis=2)
        return x


class PosteriorEncoder(WaveNet):
    def __init__(self, settings: VitsSettings, frequencies: int, speaker_width: int) -> None:
        super().__init__(
            frequencies,
            2 * settings.latent_width,
            width=settings.posterior_width or settings.width,
            layers=settings.posterior_layers,
            speaker_width=speaker_width,
        )

    def forward(self, spectrogram: Tensor, lengths: Tensor, speaker: Tensor | None) -> Gaussian:
        """Magnitudes [batch, frames, frequencies] -> the distribution of the latent vectors."""
        return Gaussian.from_halves(super().forward(spectrogram, lengths, speaker))


class Decoder(Generator):
    def __init__(self, settings: VitsSettings, hop_length: int, speaker_width: int) -> None:
        super().__init__(settings.decoder, settings.latent_width, hop_length, is_plain=True)
        self.speaker = speaker_projection(speaker_width, settings.decoder.channels)

    def forward(self, latents: Tensor, speaker: Tensor | None = None) -> Tensor:
        """[batch, frames, latent_width] -> [batch, frames * hop_length]."""
        offset = None if self.speaker is None else self.speaker(speaker)
        return self.generate(cast(latents, self.input.weight.dtype), offset)


class Vits(nn.Layer):
    """The parts take `speaker` as `speaker_vectors` returns it."""

    def __init__(
        self, settings: VitsSettings, *, tokens: int, speakers: int, n_fft: int, hop_length: int
    ) -> None:
        super().__init__()
        speaker_width = settings.speaker_width_for(speakers)
        normal = nn.initializer.Normal()
        self.speakers = (
            nn.Embedding(speakers, speaker_width, weight_attr=normal) if speaker_width else None
        )
        self.text_encoder = TextEncoder(settings, tokens)
        self.duration_predictor = DurationPredictor(settings, speaker_width)
        self.flow = Flow(settings, speaker_width)
        self.decoder = Decoder(settings, hop_length, speaker_width)
        self.posterior_encoder = PosteriorEncoder(settings, n_fft // 2 + 1, speaker_width)

    def speaker_vectors(self, speakers: Tensor) -> Tensor | None:
        """Numbers [batch] -> [batch, 1, speaker_width], or None in a voice that has no vectors."""
        return None if self.speakers is None else self.speakers(speakers).unsqueeze(1)

    def draw_latents(
        self,
        tokens: Tensor,
        lengths: Tensor,
        speaker: Tensor | None,
        scales: Tensor,
        noise: Noise | None = None,
    ) -> tuple[Tensor, Tensor]:
        """A text's latent vectors [batch, frames, width], and its durations [batch, tokens]."""
        noise_scale, length_scale, duration_noise_scale = scales.split(3)
        hidden, prior = self.text_encoder(tokens, lengths)
        drawn = self.duration_predictor(hidden, lengths, speaker, duration_noise_scale, noise)
        durations = (drawn * length_scale).ceil().astype("int64")
        frames = durations.sum(1)
        flowed = expand(prior, durations, frames.max()).sample(noise_scale, noise)
        return zero_padding(self.flow.inverse(flowed, frames, speaker), frames), durations

    def forward(
        self,
        tokens: Tensor,
        lengths: Tensor,
        speakers: Tensor,
        scales: Tensor,
        noise: Noise | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Synthesise. An export traces this method, so it must not read a tensor's values.

        Args:
            tokens: [batch, tokens].
            lengths: [batch].
            speakers: their numbers, [batch].
            scales: [3] in float32: of the latent vectors' noise, of the durations, and of the
                durations' noise.
            noise: draws both kinds of noise.

        Returns:
            The samples [batch, samples], and each utterance's frames [batch].
        """
        speaker = self.speaker_vectors(speakers)
        latents, durations = self.draw_latents(tokens, lengths, speaker, scales, noise)
        return self.decoder(latents, speaker), durations.sum(1)
