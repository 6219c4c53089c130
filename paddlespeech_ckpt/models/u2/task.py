"""How U2 is built, cut into chunks, decoded and loaded. `JointTask` trains and rescores it."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import paddle.nn.functional as F
from paddle import nn

from ...data.batching.batch import Batch
from ...decoding.ctc_search import Hypothesis
from ...tokenizers.table import TOKENS
from ..conformer.task import JointTask
from ..ctc.chunks import Chunking
from ..ctc.task import Outputs
from . import conversion
from .chunks import Chunks, draw_chunks
from .network import U2
from .settings import RECEPTIVE_FIELD, SUBSAMPLING, U2Data, U2DecodeSettings, U2Settings


class U2Task(JointTask):
    named_rows: ClassVar[Mapping[str, tuple[str, int]]] = {
        **JointTask.named_rows,
        "decoder.reverse.embedding.weight": (TOKENS, 0),
        "decoder.reverse.output.weight": (TOKENS, 1),
        "decoder.reverse.output.bias": (TOKENS, 0),
    }

    @property
    def _settings(self) -> U2Settings:
        return self.recipe.section("model", U2Settings)

    @property
    def _decode(self) -> U2DecodeSettings:
        return self.recipe.section("decode", U2DecodeSettings)

    def build_model(self) -> nn.Layer:
        mel_bins = self.recipe.section("data", U2Data).mel_bins
        return U2(self._settings, mel_bins, len(self.tokens))

    def forward(self, network: nn.Layer, batch: Batch) -> Outputs:
        features = batch["features"]
        missing = RECEPTIVE_FIELD - features.shape[1]
        if missing > 0:
            features = F.pad(features, [0, 0, 0, missing, 0, 0])
        chunks = self._chunks(network.training, features.shape[1] // SUBSAMPLING)
        encoded, lengths = network.encode(features, batch["features_lengths"], chunks)
        return Outputs(network.output(encoded), lengths, encoded)

    def _chunks(self, is_training: bool, frames: int) -> Chunks | None:
        if not is_training:
            size = self._decode.chunk_size
            return Chunks(size, self._decode.left_chunks) if size else None
        if self._settings.dynamic_chunks:
            return draw_chunks(frames, self._settings.dynamic_left_chunks)
        return None

    def chunking(self) -> Chunking | None:
        model = self._settings
        # A stream cannot know the mean of an utterance that has not ended.
        if not model.streaming or self.recipe.section("data", U2Data).subtract_mean:
            return None
        sizes = model.layers, model.heads, model.width, model.kernel
        return Chunking(*sizes, SUBSAMPLING, RECEPTIVE_FIELD - 1, *self._decode.stream_chunks())

    def output_frame_seconds(self, inputs: int, outputs: int) -> float:
        return SUBSAMPLING * self.assets.frontend.frame_seconds

    def choose(
        self, network: nn.Layer, hypotheses: list[Hypothesis], outputs: Outputs, number: int
    ) -> Hypothesis:
        if self._decode.method != "attention":
            return super().choose(network, hypotheses, outputs, number)
        assert outputs.encoded is not None
        audio = outputs.encoded[number : number + 1, : int(outputs.lengths[number])]
        tokens, score = network.decoder.beam_search(audio, self._decode.beam_size)
        return Hypothesis(tuple(tokens), score, 0)

    def from_pretrained(self, foreign: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return conversion.from_paddlespeech(foreign)
