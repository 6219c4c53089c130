"""How Whisper is fed, trained and decoded."""

import functools
import math
from collections.abc import Mapping, Sequence

import numpy as np
import paddle
from paddle import Tensor, nn

from ...data.batching.batch import Batch, Example
from ...data.utterance import Utterance
from ...devices.device import upload
from ...devices.weights import declares_weights
from ...modules.layers import cross_entropy, text_cross_entropy
from ...modules.precision import is_half, matmul_dtype
from ...schema import Recipe
from ...tasks.asr import AsrTask
from ...tasks.base import Losses
from ...tasks.graph import Graph
from ...terminal import log
from ...text.transcript import Transcript
from ...tokenizers.table import TOKENS
from . import conversion, guards, joining
from .architecture import MAX_TEXT_TOKENS, WINDOW_FRAMES, WINDOW_SECONDS, Architecture
from .decoding import Piece, WhisperDecoder, alignment_heads, suppressed_tokens
from .frontend import to_window
from .languages import UNKNOWN_LANGUAGE, LanguageChoice
from .network import Whisper
from .onnx import sherpa
from .onnx.graphs import graphs_of
from .paddle_windows import PaddleWindows, on_host
from .settings import WhisperDecodeSettings, WhisperSettings
from .tokenizer import WhisperTokenizer


class WhisperTask(AsrTask):
    language_choice: LanguageChoice

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        assert isinstance(self.assets.tokenizer, WhisperTokenizer)
        self.tokenizer = self.assets.tokenizer
        self.settings = recipe.section("model", WhisperSettings)
        self.decode_settings = recipe.section("decode", WhisperDecodeSettings)
        self.architecture = Architecture.read(self.assets.pretrained_files)
        self.language_choice = LanguageChoice.for_decoding(recipe, self.tokenizer)
        self._in_training = LanguageChoice.for_training(recipe, self.tokenizer)

    @declares_weights
    def build_model(self) -> nn.Layer:
        return Whisper(self.architecture, self.settings.dropout)

    def frozen_layers(self) -> Sequence[str]:
        return ("encoder.positions",)  # They are sinusoids, which pretraining never changed.

    # Training.

    def example(
        self, utterance: Utterance, features: np.ndarray, rng: np.random.Generator | None
    ) -> Example:
        clip = self.assets.frontend(features, rng)
        window = to_window(clip, self.settings.window == "full")
        # Screening has dropped what is too long for training, but a dev set keeps everything. Its
        # loss covers the first window, and its text is decoded from all of the clip.
        text = self.tokenizer.encode(utterance.text)[:MAX_TEXT_TOKENS]
        example = {
            "features": window if rng or len(clip) <= WINDOW_FRAMES else clip,
            "clip_frames": len(clip),
            "language": self._language_of(utterance),
            "tokens": np.array([*text, self.tokenizer.end]),
        }
        if rng and self.data.joined_share:
            example["speech_start"], example["speech_end"] = joining.speech_frames(features)
        return example

    def combine(
        self, examples: list[tuple[Utterance, Example]], rng: np.random.Generator | None
    ) -> list[tuple[Utterance, Example]]:
        share = self.data.joined_share
        if not share or type(self).example is not WhisperTask.example:
            return examples
        if rng:
            return (
                joining.joined(examples, self.tokenizer, rng) if rng.random() < share else examples
            )
        windows = joining.joined(examples, self.tokenizer, np.random.default_rng(0))
        longest = max(len(example["features"]) for _, example in examples)
        are_clips_larger = len(examples) * longest > len(windows) * WINDOW_FRAMES
        return examples if are_clips_larger and share < 1 else windows

    def _language_of(self, utterance: Utterance) -> int:
        return self._in_training.token(self._in_training.of_row(utterance.language))

    def loss(self, network: nn.Layer, batch: Batch) -> Losses:
        """The cross-entropy of each utterance's language and text, summed over its tokens."""
        features = batch["features"]
        lengths = batch["features_lengths"]
        if features.shape[1] > WINDOW_FRAMES:
            features = features[:, :WINDOW_FRAMES]
            lengths = lengths.clip(max=WINDOW_FRAMES)
        audio = network.encoder(features, lengths)
        targets = batch["tokens"]
        count = targets.shape[0]
        prompt = upload(np.tile(self.tokenizer.prompt(0), (count, 1)))
        if self.tokenizer.languages:
            languages = self._languages(network, batch, audio)
            prompt = paddle.concat([prompt[:, :1], languages.unsqueeze(1), prompt[:, 2:]], axis=1)
        is_joined = "mode" in batch
        if is_joined:
            prompt = paddle.concat([prompt[:, :-1], batch["mode"].unsqueeze(1)], axis=1)
        states = network.decoder(paddle.concat([prompt, targets], axis=1)[:, :-1], *audio)
        predicting = states[:, prompt.shape[1] - 1 :]
        total = text_cross_entropy(
            network.decoder.logits, predicting, targets, batch["tokens_lengths"]
        )
        if self.tokenizer.languages:
            # Only against the other languages, so that the token for "no speech" is left alone.
            logits = network.decoder.logits(states[:, 0], self._language_tokens)
            choices = (languages.unsqueeze(1) == self._language_tokens).astype("float32")
            total = total + cross_entropy(logits, choices.argmax(axis=1)).sum()
        if is_joined and self.tokenizer.has_timestamps:
            before_mode = states[:, prompt.shape[1] - 2]
            total = total + self._first_timestamp_loss(network, before_mode, batch)
        return {"loss": total / (batch["clips"].sum() if is_joined else count)}

    def _first_timestamp_loss(self, network: nn.Layer, states: Tensor, batch: Batch) -> Tensor:
        """Only against the other timestamps, since whether to give any is the user's choice."""
        first = self.tokenizer.timestamp(0)
        stamps = paddle.arange(first, self.tokenizer.timestamp(WINDOW_FRAMES) + 1)
        logits = network.decoder.logits(states, stamps)
        losses = cross_entropy(logits, (batch["mode"] - first).clip(min=0))
        return (losses * (batch["mode"] >= first).astype(losses.dtype)).sum()

    @functools.cached_property
    def _language_tokens(self) -> Tensor:
        return upload(np.array(list(self.tokenizer.languages.values())))

    def _languages(
        self, network: nn.Layer, batch: Batch, audio: tuple[Tensor, Tensor | None]
    ) -> Tensor:
        """Each utterance's language token. Where none is given, the model's own guess stands in."""
        given = batch["language"]
        if UNKNOWN_LANGUAGE not in map(self._language_of, batch["utterances"]):
            return given
        with paddle.no_grad():
            starts = paddle.full_like(given, self.tokenizer.start).unsqueeze(1)
            states = network.decoder(starts, *audio)[:, 0]
            candidates = upload(np.array(self._in_training.candidates))
            best = network.decoder.logits(states, candidates).argmax(axis=1)
        detected = paddle.gather(candidates, best)
        return paddle.where(given == UNKNOWN_LANGUAGE, detected, given)

    # Decoding.

    def validate(self, network: nn.Layer, batch: Batch) -> tuple[Losses, list[str]]:
        pieces = self.decode_pieces(network, batch, is_final=False)
        transcripts = self.decoder.transcripts(pieces)
        return self.loss(network, batch), [transcript.text for transcript in transcripts]

    def recognise(self, network: nn.Layer, batch: Batch, with_times: bool) -> list[Transcript]:
        return self.decoder.transcripts(self.decode_pieces(network, batch, with_times))

    @paddle.no_grad()
    def decode_pieces(
        self, network: nn.Layer, batch: Batch, with_times: bool = False, is_final: bool = True
    ) -> list[Piece]:
        """A batch holds either bare clips, or examples.

        Those are windows, and their `clip_frames` say where each clip ends. Bare clips may come
        with their `languages`, as codes.
        """
        lengths = batch["clip_frames" if "clip_frames" in batch else "features_lengths"].tolist()
        padded = on_host(batch["features"])
        clips = [features[:length] for features, length in zip(padded, lengths, strict=True)]
        if "languages" in batch:
            codes = batch["languages"]
        elif "utterances" in batch:
            codes = [self.language_choice.of_row(row.language) for row in batch["utterances"]]
        else:
            codes = [self.language_choice.of_row(None)] * len(clips)
        heads = alignment_heads(self.tokenizer, self.architecture)
        encode = functools.partial(PaddleWindows, network, heads)
        return self._decoder(is_final).decode(encode, clips, codes, with_times)

    def key_to_save_memory(self, seconds: float, is_final: bool = True) -> str | None:
        if seconds > WINDOW_SECONDS and self.decode_settings.batch_size > 1:
            return "decode.batch_size"
        return "decode.beam_size" if is_final and self.decoder.rules.beam_size > 1 else None

    def bytes_for_longest_texts(self, batch: Batch, is_final: bool) -> int:
        """Each hypothesis has a key and a value for each token in each layer."""
        rules = self._decoder(is_final).rules
        frames = batch["clip_frames"].tolist()
        windows = sum(math.ceil(count / WINDOW_FRAMES) for count in frames)
        hypotheses = min(windows, self.decode_settings.batch_size) * rules.beam_size
        tokens = guards.token_limit(max(frames)) if rules.stops_loops else MAX_TEXT_TOKENS
        numbers = 2 * self.architecture.decoder_layers * self.architecture.d_model
        return (
            hypotheses * tokens * numbers * (2 if is_half(matmul_dtype(batch["features"])) else 4)
        )

    @functools.cached_property
    def decoder(self) -> WhisperDecoder:
        return WhisperDecoder.of(self.recipe, self.assets)

    def _decoder(self, is_final: bool) -> WhisperDecoder:
        return self.decoder if is_final else self.decoder.for_validation()

    # Other forms of the model.

    def export_inputs(self, length: int) -> dict[str, np.ndarray]:
        rng = np.random.default_rng(0)
        count = length % 2 + 1
        shape = (count, 2 * length, self.architecture.num_mel_bins)
        return {
            "features": rng.normal(size=shape).astype(np.float32),
            "lengths": 2 * (length - np.arange(count)),
            "tokens": rng.integers(self.tokenizer.end, size=(count, length // 4)),
        }

    def onnx_graphs(self, network: nn.Layer) -> dict[str, Graph]:
        return graphs_of(network, self.architecture, self.decoder, self.assets.is_untuned)

    def onnx_files(self) -> dict[str, bytes]:
        return {TOKENS: sherpa.token_table(self.tokenizer)}

    def from_pretrained(self, foreign: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return conversion.from_transformers(foreign, self.architecture)

    def to_pretrained(self, weights: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return conversion.to_transformers(weights, self.architecture)

    def pretrained_files(self) -> dict[str, bytes]:
        if not (self.assets.is_untuned or self.data.joined_share):
            log.warning(
                "this model was tuned on single clips, so other programs will get unreliable "
                "timestamps, and lose text after 30 s. Tune it again with data.joined_share: 0.5."
            )
        return conversion.transformers_files(
            super().pretrained_files(),
            self.architecture,
            self.tokenizer,
            self.language_choice.default,
            suppressed_tokens(self.tokenizer, self.assets.is_untuned),
        )
