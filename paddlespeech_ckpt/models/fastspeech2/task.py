"""How FastSpeech 2 is fed, trained together with its aligner, and run."""

from collections.abc import Mapping
from typing import ClassVar, cast

import numpy as np
import paddle
from paddle import Tensor, nn

from ...assets import SPEAKERS
from ...data.batching.batch import Batch, Example, length_ratio
from ...data.frontends.mel import ENERGY, PITCH, MelFrontend
from ...data.utterance import Utterance
from ...schema import Recipe
from ...tasks.base import Losses
from ...tasks.speaking import denormalised
from ...tasks.tts import TtsTask
from ...tokenizers.table import TOKENS
from ..voice_text import text_example
from .aligner import aligner_features, aligner_width
from .network import FastSpeech2, losses
from .paddlespeech import network as paddlespeech
from .paddlespeech.conversion import convert_weights
from .settings import FastSpeech2Settings, durations_in_frames, listed_durations

_BY_FRAME = ("mel", "alignment")  # The other losses are means over the tokens.
_PROSODY_WEIGHT = 0.1


class FastSpeech2Task(TtsTask):
    named_rows: ClassVar[Mapping[str, tuple[str, int]]] = {
        "embedding.weight": (TOKENS, 0),
        "aligner.embedding.weight": (TOKENS, 0),
        "speakers.weight": (SPEAKERS, 0),
    }
    new_layers = ("aligner.",)

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        self._frontend = cast(MelFrontend, self.assets.frontend)
        self._settings = recipe.section("model", FastSpeech2Settings)

    def build_model(self) -> nn.Layer:
        kind = paddlespeech.PaddleSpeechFastSpeech2 if self._settings.paddlespeech else FastSpeech2
        bins = self._frontend.mel.mel_bins
        tokens = len(self.tokens)
        return kind(self._settings, bins, tokens, len(self.assets.speakers), aligner_width(bins))

    def from_pretrained(self, foreign: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return convert_weights(foreign)

    def example(
        self, utterance: Utterance, features: np.ndarray, rng: np.random.Generator | None
    ) -> Example:
        features = self.with_enough_frames(utterance, features)
        text = text_example(self.assets, utterance)
        listed = listed_durations(self.recipe, utterance)
        given = durations_in_frames(listed, len(features), self._frontend.mel) if listed else None
        durations = np.zeros_like(text["tokens"]) if given is None else np.pad(given, 1)
        states = self._settings.states
        return text | {
            "frames": self._frontend(features, rng),
            "cepstra": aligner_features(features[:, :PITCH]),
            # A token's states share its listed frames evenly.
            "durations": ((durations[:, None] + np.arange(states)) // states).ravel(),
        }

    def loss(self, network: nn.Layer, batch: Batch) -> Losses:
        durations, alignment = self._align(network, batch)
        frames = batch["frames"]
        text = batch["tokens"], batch["tokens_lengths"], batch["speakers"]
        targets = frames[:, :, :PITCH], frames[:, :, PITCH], frames[:, :, ENERGY]
        if self._settings.paddlespeech:
            terms = paddlespeech.losses(network, *text, durations, *targets)
            weight = 1.0
        else:
            terms = losses(network, *text, durations, *targets)
            weight = _PROSODY_WEIGHT
        terms["alignment"] = alignment
        for name in terms:
            ratio = length_ratio(batch, "frames" if name in _BY_FRAME else "tokens")
            terms[name] = terms[name] * ratio
        prosody = terms["duration"] + terms["pitch"] + terms["energy"]
        return {"loss": terms["mel"] + weight * prosody + terms["alignment"], **terms}

    def durations(self, network: nn.Layer, batch: Batch) -> list[np.ndarray]:
        padded = self._align(network, batch)[0].numpy()
        lengths = batch["tokens_lengths"].tolist()
        padded = padded.reshape(len(lengths), -1, self._settings.states).sum(2)
        return [row[:length] for row, length in zip(padded, lengths, strict=True)]

    def generate(self, network: nn.Layer, batch: Batch) -> list[tuple[np.ndarray, np.ndarray]]:
        real = batch["frames"]
        speed = paddle.ones([], real.dtype)
        pitch_shift = paddle.zeros([], real.dtype)
        text = batch["tokens"], batch["tokens_lengths"], batch["speakers"]
        generated, lengths = network(*text, speed, pitch_shift)
        sizes = zip(lengths.tolist(), batch["frames_lengths"].tolist(), strict=True)
        return [
            (self._log_mel(generated[n, :length]), self._log_mel(real[n, :real_length, :PITCH]))
            for n, (length, real_length) in enumerate(sizes)
        ]

    def speak(
        self, network: nn.Layer, tokens: Tensor, speaker: Tensor, speed: Tensor, pitch: Tensor
    ) -> Tensor:
        mean = self._frontend.statistics.mean
        deviation = self._frontend.statistics.deviation
        lengths = paddle.ones_like(tokens).sum(1)
        mel, _ = network(tokens, lengths, speaker, speed, pitch.log() / float(deviation[PITCH]))
        return denormalised(mel, mean[:PITCH], deviation[:PITCH])

    def export_inputs(self, length: int) -> dict[str, np.ndarray]:
        tokens = len(self.tokens)
        return {
            "tokens": np.random.default_rng(0).integers(tokens, size=(1, length)),
            "lengths": np.array([length]),
            "speakers": np.array([len(self.assets.speakers) - 1]),
            "speed": np.ones(1, np.float32),
            "pitch_shift": np.zeros(1, np.float32),
        }

    def _align(self, network: nn.Layer, batch: Batch) -> tuple[Tensor, Tensor]:
        """Each state's frames, from the manifest where it has them, and the aligner's loss."""
        given = batch["durations"]
        if all(listed_durations(self.recipe, utterance) for utterance in batch["utterances"]):
            return given, paddle.zeros([], "float32")
        found, loss = network.aligner(
            batch["tokens"], batch["tokens_lengths"], batch["cepstra"], batch["cepstra_lengths"]
        )
        is_missing = given.sum(1, keepdim=True) == 0
        return given + found * is_missing.astype(found.dtype), loss

    def _log_mel(self, normalised: Tensor) -> np.ndarray:
        return self._frontend.denormalise(normalised.astype("float32").numpy())
