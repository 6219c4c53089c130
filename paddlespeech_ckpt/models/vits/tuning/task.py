"""The two stages that tune a voice which brought no posterior encoder.

1. The voice reads the training texts, and a new encoder learns the latent vectors of that speech.
2. The encoder and the decoder learn to rebuild the recordings, while the KL loss holds their
   latent vectors close to what the text encoder and the flow predict. The decoder also learns
   from those predictions themselves.

The step alone decides the stage, so a run resumes exactly in either.
"""

import dataclasses
import functools
import json
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ....assets import Assets
from ....data.batching.batch import Batch, Example, length_ratio
from ....data.utterance import Utterance
from ....errors import abridge
from ....modules.masks import zero_padding
from ....modules.spectra import LogMel
from ....pretrained.settings import PREFIX
from ....schema import Recipe
from ....tasks.base import Losses
from ....terminal import log
from ....tokenizers.table import TOKENS, read_table
from ..discriminators import VitsDiscriminators
from ..layers import Gaussian
from ..piper.conversion import CONTENTS, POSTERIOR, TRAINING_LAYERS
from ..piper.tokenizer import is_same_language
from ..task import VitsTask, missing_layers
from .encoder import EncoderInput, SmallEncoder, negative_log_likelihood
from .losses import Spectra, SpectralLosses
from .notices import FirstStageNotices
from .own_speech import OwnSpeech
from .segments import Segments, draw_segments

_RAMP_STEPS = 60  # over which the rate climbs again in the second stage
_FILLED_SHARE = 0.92  # of the measured bandwidth; above it, a codec's filter is closing already
_PRIOR_SHARE = 1 / 3  # of the segments are decoded from the prior too
_EMPTY_BAND_WEIGHT = 0.1  # against the mel loss
_FLOW_WEIGHTS = [f"flow.*.{layer}.weight" for layer in ("input", "gates.*", "mixers.*", "output")]


def choose_task(recipe: Recipe, assets: Assets) -> type[VitsTask]:
    """VITS with the kind of training that its pretrained voice, if any, allows."""
    return TuningTask if POSTERIOR in missing_layers(recipe, assets) else VitsTask


class TuningTask(VitsTask):
    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        self._tuning = self._settings.tuning
        self.first_stage_steps = self._tuning.encoder_steps
        # A decoder cannot make the digital silence above a recording's band, and trying spoils it.
        top = min(self._mel.fmax or math.inf, self._mel.sample_rate / 2)
        filled = _FILLED_SHARE * (self.assets.bandwidth or math.inf)
        self._band = dataclasses.replace(self._mel, fmax=min(top, filled))
        self._spectral = SpectralLosses(self._band)
        self._encoder_input = EncoderInput(self._band)
        is_constant = not recipe.optimizer.weight_decay
        self._own_speech = OwnSpeech(self._frontend, self._encoder_input, is_constant)

    def build_model(self) -> nn.Layer:
        network = super().build_model()
        bins = self._encoder_input.bins
        network.posterior_encoder = SmallEncoder(self._tuning, bins, self._settings.latent_width)
        return network

    def build_discriminators(self) -> VitsDiscriminators | None:
        return super().build_discriminators() if self._tuning.use_discriminators else None

    def build_log_mel(self) -> LogMel:
        return LogMel(self._band, self._spectral.magnitudes)

    def frozen_layers(self) -> Sequence[str]:
        if "text_encoder" in self._tuning.frozen:
            self._check_that_the_voice_can_read()
        unused = (layer.rstrip(".") for layer in TRAINING_LAYERS if layer != POSTERIOR)
        frozen = [*self._tuning.frozen, *unused]
        if "flow" in frozen and self._tuning.train_flow_biases:
            return [layer for layer in frozen if layer != "flow"] + _FLOW_WEIGHTS
        return frozen

    def _check_that_the_voice_can_read(self) -> None:
        files = self.assets.pretrained_files
        own, wanted = json.loads(files[CONTENTS]).get("espeak_voice"), self.data.espeak_voice
        if own and wanted and own != wanted and not is_same_language(own, wanted):
            raise self.error(
                "data.espeak_voice",
                f"the pretrained voice speaks '{own}', and its frozen text encoder cannot learn "
                f"'{wanted}'. Extend tts/vits_new_language, or name a voice of that language.",
            )
        known = set(read_table(files[PREFIX + TOKENS]))
        if symbols := [symbol for symbol in self.assets.tokenizer.symbols if symbol not in known]:
            log.warning(
                "the pretrained voice lacks the symbols %s, and its frozen text encoder cannot "
                "learn them. Take them out of the texts, or extend tts/vits_new_language.",
                abridge([f"'{symbol}'" for symbol in symbols], 10),
            )

    def check_stop(self, last_step: int) -> None:
        first = self.first_stage_steps
        if last_step <= first:
            raise self.error(
                "train.stop",
                f"the run would end at step {last_step}, and its first {first} steps only prepare "
                f"for the training. Write well over {first} steps. For a trial, lower "
                "model.tuning.encoder_steps.",
            )

    def check_opened(self, path: Path, step: int) -> None:
        if 0 < step <= self.first_stage_steps:
            log.warning(
                "%s is at step %d, and its first %d steps only prepare for the training, so the "
                "model has learned nothing yet.",
                path,
                step,
                self.first_stage_steps,
            )

    def extensions(self) -> Iterable[Any]:
        return [FirstStageNotices(self.first_stage_steps, self.recipe.train.stop)]

    def is_trained(self, network_name: str, step: int) -> bool:
        return super().is_trained(network_name, step - self.first_stage_steps)

    def rate_factor(self, step: int) -> float:
        first = self.first_stage_steps
        if step <= first:
            return self._tuning.encoder_rate_factor * (1 - (step - 1) / first)
        return min(1, (step - first) / _RAMP_STEPS)

    def example(
        self, utterance: Utterance, features: np.ndarray, rng: np.random.Generator | None
    ) -> Example:
        features = self.with_enough_frames(utterance, features)
        example = super().example(utterance, features, rng)
        spectrogram, frames = example["spectrogram"], self._settings.segment_frames
        return (
            example
            | draw_segments(features, frames, self._tuning.decoded_share, rng)
            | self._spectral.levels(spectrogram)
            | {"features": self._encoder_input(spectrogram)}
        )

    def loss(self, network: nn.Layer, batch: Batch) -> Losses:
        if batch.get("step", math.inf) > self.first_stage_steps:
            return super().loss(network, batch) | {"encoder": paddle.zeros([])}
        own = self._own_speech(network, batch)
        posterior = self.posterior(network, own, None)
        loss = negative_log_likelihood(own["latents"], posterior, own["latents_lengths"])
        loss = loss * length_ratio(batch, "tokens")  # about that of the frames
        return {"loss": loss, "encoder": loss}

    def posterior(self, network: nn.Layer, batch: Batch, speaker: Tensor | None) -> Gaussian:
        return network.posterior_encoder(batch["features"], batch["features_lengths"], speaker)

    def audio_losses(
        self,
        network: nn.Layer,
        batch: Batch,
        speaker: Tensor | None,
        posterior: Gaussian,
        prior: Gaussian,
    ) -> Losses:
        tuning, segments = self._tuning, Segments.of(batch)
        latents = posterior.sample(tuning.noise_factor, lambda _: batch["latent_noise"])
        real = segments.samples()
        generated = network.decoder(segments.cut(latents), segments.speakers(speaker))
        losses = self.gan_losses(real, generated, batch.get("step"))
        spectra = self._spectral.spectra(real, generated)
        losses["peaks"] = self._spectral.peak_error(spectra, segments.each(batch["level"]))
        losses["envelope"] = self._envelope_loss(segments, real, generated)
        losses["artefacts"] = self._artefact_loss(spectra)
        losses["loss"] = (
            losses["loss"]
            + tuning.peak_weight * losses["peaks"]
            + tuning.envelope_weight * losses["envelope"]
            + losses["artefacts"]
        )
        if tuning.prior_weight:
            losses["prior"] = self._prior_loss(network, batch, speaker, prior, segments)
            losses["loss"] = losses["loss"] + tuning.prior_weight * losses["prior"]
        return {name: loss * length_ratio(batch, "segment_frames") for name, loss in losses.items()}

    def _prior_loss(
        self,
        network: nn.Layer,
        batch: Batch,
        speaker: Tensor | None,
        prior: Gaussian,
        segments: Segments,
    ) -> Tensor:
        """How well the decoder does with the latent vectors that it meets in synthesis.

        They have the recording's timing, but not its melody, so only envelopes are compared.
        """
        chosen = segments.where(batch["segment_draws"].numpy() < _PRIOR_SHARE)
        if not len(chosen):
            return paddle.zeros([], prior.mean.dtype)
        speaker = chosen.speakers(speaker)
        # The gradient of a few segments is so noisy that it would drown that of the KL loss.
        with paddle.no_grad():
            flowed = prior.sample(self._settings.noise_scale, lambda _: batch["latent_noise"])
            inverse = functools.partial(network.flow.inverse, speaker=speaker)
            latents = chosen.through(inverse, flowed)
        real, generated = chosen.samples(), network.decoder(latents, speaker)
        spectra = self._spectral.spectra(real, generated)
        loss = self._envelope_loss(chosen, real, generated) + self._artefact_loss(spectra)
        # With the expected count as the divisor, the parts of a batch add up to the whole.
        return loss * (len(chosen) / (_PRIOR_SHARE * len(segments)))

    def _envelope_loss(self, segments: Segments, real: Tensor, generated: Tensor) -> Tensor:
        levels = segments.each(segments.batch["envelope_level"])
        logs, peaks = self._spectral.envelope_errors(real, generated, levels)
        return self._gan.mel_weight * logs + self._tuning.peak_weight * peaks

    def _artefact_loss(self, spectra: Spectra) -> Tensor:
        excess, hum = self._spectral.excess_above_band(spectra), self._spectral.hum(spectra)
        return self._gan.mel_weight * _EMPTY_BAND_WEIGHT * excess + self._tuning.hum_weight * hum

    def duration_loss(
        self,
        network: nn.Layer,
        batch: Batch,
        speaker: Tensor | None,
        hidden: Tensor,
        durations: Tensor,
    ) -> Tensor:
        """A regression, because the likelihood needs layers that the voice did not bring."""
        lengths = batch["tokens_lengths"]
        found = durations.astype(hidden.dtype)
        drawn = network.duration_predictor(hidden, lengths, speaker, 0.0, paddle.zeros_like)
        # Synthesis rounds up. The gradient passes as if it did not.
        rounded = drawn + (drawn.ceil() - drawn).detach()
        errors = F.smooth_l1_loss(rounded, found.astype(drawn.dtype), "none", 2.0) / 2
        by_token = zero_padding(errors.unsqueeze(2), lengths).sum() / lengths.sum().astype(
            drawn.dtype
        )
        by_token = by_token * length_ratio(batch, "tokens")
        # That error is least at a token's median, which is too short. So the sum has a loss too.
        return by_token + (rounded.sum(1).log() - found.sum(1).log()).abs().mean()
