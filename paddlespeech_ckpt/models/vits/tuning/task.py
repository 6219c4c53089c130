"""The two stages that tune a voice which brought no posterior encoder.

1. The voice reads the training texts, and a new encoder learns the latent vectors of that speech.
2. The encoder and the decoder learn to rebuild the recordings, while the KL loss holds their
   latent vectors close to what the frozen text encoder and flow predict.

The step alone decides the stage, so a run resumes exactly in either.
"""

import dataclasses
import functools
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
from ....modules.spectra import LogMel, Magnitudes
from ....pretrained.settings import PREFIX
from ....schema import Recipe
from ....tasks.base import Losses
from ....terminal import log
from ....tokenizers.table import TOKENS, read_table
from ..discriminators import VitsDiscriminators
from ..frontend import EPSILON, PADDING
from ..layers import Gaussian
from ..piper.conversion import POSTERIOR, TRAINING_LAYERS
from ..task import VitsTask, missing_layers
from .encoder import EncoderInput, SmallEncoder, negative_log_likelihood
from .notices import FirstStageNotices
from .own_speech import OwnSpeech

_RAMP_STEPS = 60  # over which the rate climbs again in the second stage
_FILLED_SHARE = 0.92  # of the measured bandwidth; above it, a codec's filter is closing already
_DECODED_SHARE = 0.3  # of each recording, in segments
_EMPTY_BAND_WEIGHT = 0.1  # against the mel loss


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
        return LogMel(self._band, self._magnitudes)

    def frozen_layers(self) -> Sequence[str]:
        symbols = self._new_symbols() if "text_encoder" in self._tuning.frozen else []
        if symbols:
            log.warning(
                "the pretrained voice lacks the symbols %s, and its frozen text encoder cannot "
                "learn them. Take them out of the texts, or set model.tuning.frozen to [flow].",
                abridge([f"'{symbol}'" for symbol in symbols], 10),
            )
        unused = (layer.rstrip(".") for layer in TRAINING_LAYERS if layer != POSTERIOR)
        return (*self._tuning.frozen, *unused)

    def _new_symbols(self) -> list[str]:
        known = set(read_table(self.assets.pretrained_files[PREFIX + TOKENS]))
        return [symbol for symbol in self.assets.tokenizer.symbols if symbol not in known]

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
        """A long recording gives several segments, since most of the learning is the decoder's."""
        features = self.with_enough_frames(utterance, features)
        example = super().example(utterance, features, rng)
        rng = rng or np.random.default_rng(0)
        size = self._settings.segment_frames
        hops = np.pad(features, ((0, max(0, size - len(features))), (0, 0)))
        count = max(1, round(len(hops) * _DECODED_SHARE / size))
        frames = rng.integers(len(hops) - size + 1, size=(count, 1)) + np.arange(size)
        return example | {
            "features": self._encoder_input(example["spectrogram"]),
            "segment_frames": frames,
            "segment_samples": hops[frames].reshape(count, -1),
        }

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
        self, network: nn.Layer, batch: Batch, speaker: Tensor | None, latents: Tensor
    ) -> Losses:
        counts = batch["segment_frames_lengths"].numpy()
        frames = batch["segment_frames"].numpy()
        rows, slots = np.nonzero(np.arange(frames.shape[1]) < counts[:, None])
        real = _take(batch["segment_samples"].flatten(0, 1), rows * frames.shape[1] + slots)
        chosen = _take(
            latents.flatten(0, 1), rows[:, None] * latents.shape[1] + frames[rows, slots]
        )
        generated = network.decoder(chosen, None if speaker is None else _take(speaker, rows))
        losses = self.gan_losses(real, generated, batch.get("step"))
        excess = self._excess_above_band(real, generated)
        losses["loss"] = losses["loss"] + self._gan.mel_weight * _EMPTY_BAND_WEIGHT * excess
        return {name: loss * length_ratio(batch, "segment_frames") for name, loss in losses.items()}

    def _excess_above_band(self, real: Tensor, generated: Tensor) -> Tensor:
        """By how much, in log units, the band without a loss is louder than the one below it."""
        edge = round(self._mel.n_fft * (self._band.fmax or 0) / self._mel.sample_rate)
        limit = self._magnitudes(real)[:, :, edge * 4 // 5 : edge].mean(2).log()
        return F.relu(self._magnitudes(generated)[:, :, edge:].mean(2).log() - limit).mean()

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

    @functools.cached_property
    def _magnitudes(self) -> Magnitudes:
        return Magnitudes(self._mel.n_fft, self._mel.hop_length, PADDING, EPSILON)


def _take(x: Tensor, rows: np.ndarray) -> Tensor:
    """`x[rows]`, for rows of any shape."""
    taken = paddle.gather(x, paddle.to_tensor(rows.ravel(), place=x.place))
    return taken.reshape([*rows.shape, *x.shape[1:]])
