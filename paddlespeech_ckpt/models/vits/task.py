"""How VITS is fed, trained, scored and loaded from Piper's weights."""

import json
from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import paddle
from paddle import Tensor, nn

from ...assets import SPEAKERS, Assets
from ...data.batching.batch import Batch, Example, length_ratio
from ...data.utterance import Utterance
from ...modules.precision import cast
from ...modules.spectra import LogMel, Magnitudes
from ...schema import Recipe
from ...tasks.base import Losses
from ...tasks.tts import TtsTask
from ...terminal import log
from ...tokenizers.table import TOKENS
from ..gan.task import GanTask
from ..voice_text import text_example
from .alignment import align, expand
from .discriminators import VitsDiscriminators
from .frontend import EPSILON, PADDING, VitsFrontend
from .layers import Gaussian, Noise
from .losses import kl_divergence, segments
from .network import Vits
from .piper.conversion import CONTENTS, POSTERIOR
from .piper.weights import convert_discriminators, convert_generator
from .settings import VitsSettings

# A prime number of values, so that they recur in other channels. This generator never changes.
_NOISE = np.random.RandomState(0).standard_normal(16381).astype(np.float32)


class VitsTask(GanTask, TtsTask):
    named_rows: ClassVar[Mapping[str, tuple[str, int]]] = {
        "text_encoder.embedding.weight": (TOKENS, 0),
        "speakers.weight": (SPEAKERS, 0),
    }

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        assert isinstance(self.assets.frontend, VitsFrontend)
        self._frontend = self.assets.frontend
        self.new_layers = missing_layers(recipe, self.assets)
        self._settings = recipe.section("model", VitsSettings)

    def build_model(self) -> nn.Layer:
        return Vits(
            self._settings,
            tokens=len(self.tokens),
            speakers=len(self.assets.speakers),
            n_fft=self._mel.n_fft,
            hop_length=self._mel.hop_length,
        )

    def build_discriminators(self) -> VitsDiscriminators | None:
        settings = self._settings.discriminator
        return VitsDiscriminators(settings) if settings else None

    def build_log_mel(self) -> LogMel:
        mel = self._mel
        return LogMel(mel, Magnitudes(mel.n_fft, mel.hop_length, PADDING, EPSILON))

    def example(
        self, utterance: Utterance, features: np.ndarray, rng: np.random.Generator | None
    ) -> Example:
        """It holds the noise too, so that the losses are the same on every kind of device."""
        features = self.with_enough_frames(utterance, features)
        rng = rng or np.random.default_rng(0)
        frames = self._settings.segment_frames
        hops = np.pad(features, ((0, max(0, frames - len(features))), (0, 0)))
        spectrogram = self._frontend(hops)
        text = text_example(self.assets, utterance)
        start = int(rng.integers(len(hops) - frames + 1))
        return text | {
            "spectrogram": spectrogram,
            "segment_start": start,
            "segment": hops[start : start + frames].ravel(),
            "segment_mel": self._frontend.log_mel(spectrogram[start : start + frames]),
            "latent_noise": rng.standard_normal((len(hops), self._settings.latent_width), "f"),
            "duration_noise": rng.standard_normal((len(text["tokens"]), 2), "f"),
        }

    def loss(self, network: nn.Layer, batch: Batch) -> Losses:
        speaker = network.speaker_vectors(batch["speakers"])
        posterior = self.posterior(network, batch, speaker)
        text, prior = self.text_losses(network, batch, speaker, posterior)
        audio = self.audio_losses(network, batch, speaker, posterior, prior)
        return audio | text | {"loss": audio["loss"] + text["loss"]}

    def posterior(self, network: nn.Layer, batch: Batch, speaker: Tensor | None) -> Gaussian:
        """The distribution of the recordings' latent vectors."""
        lengths = batch["spectrogram_lengths"]
        return network.posterior_encoder(batch["spectrogram"], lengths, speaker)

    def audio_losses(
        self,
        network: nn.Layer,
        batch: Batch,
        speaker: Tensor | None,
        posterior: Gaussian,
        prior: Gaussian,
    ) -> Losses:
        """How well the decoder makes each recording's segment from a draw from `posterior`."""
        latents = posterior.sample(noise=lambda _: batch["latent_noise"])
        chosen = segments(latents, batch["segment_start"], self._settings.segment_frames)
        generated = network.decoder(chosen, speaker)
        return self.gan_losses(batch["segment"], generated, batch.get("step"), batch["segment_mel"])

    def text_losses(
        self, network: nn.Layer, batch: Batch, speaker: Tensor | None, posterior: Gaussian
    ) -> tuple[Losses, Gaussian]:
        """How well the text predicts a draw from `posterior`, and each frame's prior."""
        latents = posterior.sample(noise=lambda _: batch["latent_noise"])
        frames = batch["spectrogram_lengths"]
        tokens = batch["tokens_lengths"]
        hidden, prior = network.text_encoder(batch["tokens"], tokens)
        flowed = network.flow(latents, frames, speaker)
        durations = align(flowed, frames, prior, tokens)
        prior = expand(prior, durations, flowed.shape[1])
        kl = kl_divergence(flowed, posterior, prior, frames) * length_ratio(batch, "spectrogram")
        duration = self.duration_loss(network, batch, speaker, hidden, durations)
        total = self._settings.kl_weight * kl + self._settings.duration_weight * duration
        return {"loss": total, "kl": kl, "duration": duration}, prior

    def duration_loss(
        self,
        network: nn.Layer,
        batch: Batch,
        speaker: Tensor | None,
        hidden: Tensor,
        durations: Tensor,
    ) -> Tensor:
        """How well the text encoder's `hidden` vectors predict the aligned `durations`."""
        loss = network.duration_predictor.loss(
            hidden, batch["tokens_lengths"], speaker, durations, lambda _: batch["duration_noise"]
        )
        return loss * length_ratio(batch, "tokens")

    def durations(self, network: nn.Layer, batch: Batch) -> list[np.ndarray]:
        frames = batch["spectrogram_lengths"]
        tokens = batch["tokens_lengths"]
        speaker = network.speaker_vectors(batch["speakers"])
        flowed = network.flow(self.posterior(network, batch, speaker).mean, frames, speaker)
        padded = align(flowed, frames, network.text_encoder(batch["tokens"], tokens)[1], tokens)
        return [row[:length] for row, length in zip(padded.numpy(), tokens.tolist(), strict=True)]

    def generate(self, network: nn.Layer, batch: Batch) -> list[tuple[np.ndarray, np.ndarray]]:
        frontend = self._frontend
        pairs = []
        lengths = batch["spectrogram_lengths"].tolist()
        speakers = batch["speakers"].tolist()
        rows = zip(
            batch["utterances"], speakers, batch["spectrogram"].numpy(), lengths, strict=True
        )
        for utterance, speaker, real, length in rows:
            symbols = self.assets.tokenizer.symbols_of(utterance)
            generated = frontend(self.synthesize(network, symbols, speaker, 1, 1))
            pairs.append((frontend.log_mel(generated), frontend.log_mel(real[:length])))
        return pairs

    def export_inputs(self, length: int) -> dict[str, np.ndarray]:
        """The scales turn the noise off, so that an export can be compared with the model."""
        tokens = np.random.default_rng(0).integers(len(self.tokens), size=(1, length))
        return {
            "tokens": tokens,
            "lengths": np.array([length]),
            "speakers": np.array([len(self.assets.speakers) - 1]),
            "scales": np.array([0, 1, 0], np.float32),
        }

    def from_pretrained(self, foreign: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        if any(name.startswith("discriminators.") for name in foreign):
            return convert_discriminators(foreign)
        rate = json.loads(self.assets.pretrained_files[CONTENTS])["sample_rate"]
        if rate != self.recipe.data.sample_rate:
            log.warning(
                "the pretrained voice speaks at %d Hz, and data.sample_rate is %d, which shifts "
                "its pitch and speed. Remove that key: recordings are resampled.",
                rate,
                self.recipe.data.sample_rate,
            )
        return convert_generator(foreign)

    def speak(
        self,
        network: nn.Layer,
        tokens: Tensor,
        lengths: Tensor,
        scales: Tensor,
        speaker: Tensor | None = None,
    ) -> Tensor:
        """The samples [1, 1, samples] for the inputs of `PiperInterface`."""
        speakers = paddle.zeros_like(lengths) if speaker is None else speaker
        samples, _ = network(tokens, lengths, speakers, scales, _fixed_noise(tokens))
        return samples.unsqueeze(1)


def missing_layers(recipe: Recipe, assets: Assets) -> tuple[str, ...]:
    """How the paths begin of the tensors that the pretrained voice, if there is one, lacks."""
    if CONTENTS not in assets.pretrained_files:
        return ()
    contents = json.loads(assets.pretrained_files[CONTENTS])
    settings = recipe.section("model", VitsSettings)
    missing = contents["missing"]
    if settings.speaker_width_for(len(assets.speakers)) and not contents["has_speakers"]:
        flows = (f"flow.couplings.{number}." for number in range(settings.flow_couplings))
        parts = ("duration_predictor.", "decoder.", POSTERIOR, *flows)
        missing += ["speakers.", *(f"{part}speaker." for part in parts)]
    return tuple(missing)


def _fixed_noise(tokens: Tensor) -> Noise:
    """Noise that follows from the text, so that Paddle and an export always say it alike."""
    place = tokens.place if paddle.in_dynamic_mode() else None
    table = paddle.to_tensor(_NOISE, place=place)
    start = tokens.cumsum(1).sum()

    def noise(like: Tensor) -> Tensor:
        width = like.shape[2]
        positions = paddle.arange(like.shape[1] * width) + start
        drawn = paddle.gather(table, positions % len(_NOISE))
        return cast(drawn.reshape([1, -1, width]), like.dtype)

    return noise
