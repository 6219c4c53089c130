"""A recogniser that is trained and decoded with CTC."""

import functools
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
import paddle
from paddle import Tensor, nn

from ...data.batching.batch import Batch
from ...data.frontends.filterbank import FbankData, FbankFrontend
from ...decoding import ctc_search
from ...decoding.ctc_search import Hypothesis
from ...decoding.search import Search
from ...decoding.settings import SegmentKeys
from ...decoding.word_times import timed_transcript
from ...devices.device import input_for
from ...modules.ctc import ctc_loss
from ...modules.precision import at_least_fp32
from ...tasks.asr import AsrTask
from ...tasks.base import Losses
from ...tasks.graph import MAIN_GRAPH, STREAMING_GRAPH, Graph
from ...text.transcript import Transcript
from ...tokenizers.table import TOKENS
from . import sherpa
from .chunks import ChunkEncoder, Chunking
from .graphs import filterbank_graph, streaming_graph


class Outputs(NamedTuple):
    logits: Tensor  # [batch, frames, tokens]
    lengths: Tensor  # [batch]
    encoded: Tensor | None = None  # [batch, frames, width], for an attention decoder
    middle_logits: Tensor | None = None  # of an inner block, for intermediate CTC

    def log_probabilities(self) -> list[np.ndarray]:
        """Return each utterance's [frames, tokens] scores, without its padding."""
        padded = nn.functional.log_softmax(self.logits.astype("float32")).numpy()
        return [rows[:length] for rows, length in zip(padded, self.lengths.tolist(), strict=True)]


class CtcTask(AsrTask):
    """For any network that maps `(features, lengths)` to `(logits, lengths)`."""

    named_rows: ClassVar[Mapping[str, tuple[str, int]]] = {
        "output.weight": (TOKENS, 1),
        "output.bias": (TOKENS, 0),
    }

    def forward(self, network: nn.Layer, batch: Batch) -> Outputs:
        logits, lengths = network(batch["features"], batch["features_lengths"])
        return Outputs(logits, lengths)

    def losses_of(self, network: nn.Layer, batch: Batch, outputs: Outputs) -> Losses:
        return {"loss": self.mean_ctc_loss(batch, outputs.logits, outputs.lengths)}

    def mean_ctc_loss(self, batch: Batch, logits: Tensor, lengths: Tensor) -> Tensor:
        labels = batch["tokens"], batch["tokens_lengths"]
        return ctc_loss(logits, lengths, *labels, self.assets.tokenizer.blank).mean()

    def loss(self, network: nn.Layer, batch: Batch) -> Losses:
        return self.losses_of(network, batch, self.forward(network, batch))

    def validate(self, network: nn.Layer, batch: Batch) -> tuple[Losses, list[str]]:
        outputs = self.forward(network, batch)
        tokenizer = self.tokens
        rows = at_least_fp32(outputs.logits).numpy()
        texts = [
            tokenizer.decode(ctc_search.greedy(logits[:length], tokenizer.blank))
            for logits, length in zip(rows, outputs.lengths.tolist(), strict=True)
        ]
        return self.losses_of(network, batch, outputs), texts

    @functools.cached_property
    def search(self) -> Search:
        return Search(self.recipe, self.assets.tokenizer, self.assets.decoding_files)

    def check(self) -> None:
        self.search  # noqa: B018 (Building it reads the word list and the language model.)

    @paddle.no_grad()
    def recognise(self, network: nn.Layer, batch: Batch, with_times: bool) -> list[Transcript]:
        outputs = self.forward(network, batch)
        inputs = batch["features_lengths"].tolist()
        transcripts = []
        for number, scores in enumerate(outputs.log_probabilities()):
            tokens = self.choose(network, self.search(scores), outputs, number).tokens
            if with_times:
                seconds = self.output_frame_seconds(inputs[number], len(scores))
                transcripts.append(timed_transcript(self.tokens, tokens, scores, seconds))
            else:
                transcripts.append(Transcript(self.tokens.decode(tokens)))
        return transcripts

    def key_to_save_memory(self, seconds: float, is_final: bool = True) -> str | None:
        """An attention decoder rescores all hypotheses of the beam at once."""
        is_rescored = is_final and "attention_weight" in self.search.weights_in_use()
        return "decode.beam_size" if is_rescored else None

    def output_frame_seconds(self, inputs: int, outputs: int) -> float:
        """The time from one output frame to the next, given an utterance's two lengths."""
        return inputs * self.assets.frontend.frame_seconds / outputs

    def choose(
        self, network: nn.Layer, hypotheses: list[Hypothesis], outputs: Outputs, number: int
    ) -> Hypothesis:
        """The result for a batch's utterance `number`. The search has put its best first."""
        return hypotheses[0]

    def export_inputs(self, length: int) -> dict[str, np.ndarray]:
        shape = (length % 2 + 1, length, self.recipe.section("data", FbankData).mel_bins)
        features = np.random.default_rng(0).normal(size=shape).astype(np.float32)
        return {"features": features, "lengths": length - np.arange(len(features))}

    def chunking(self) -> Chunking | None:
        """The sizes with which the network's `forward_chunk` streams. None if it cannot."""
        return None

    def chunk_encoder(self, network: nn.Layer) -> ChunkEncoder:
        """For a model that has a `chunking`."""

        @paddle.no_grad()
        def encode(features: np.ndarray, offset: int, caches: Any) -> tuple[np.ndarray, Any]:
            if isinstance(caches[0], np.ndarray):  # Later ones stay on the device.
                caches = [input_for(network, cache) for cache in caches]
            x = input_for(network, self.assets.frontend(features)[None])
            position = paddle.to_tensor([offset], "int64", x.place)
            logits, *caches = network.forward_chunk(x, position, *caches)
            return nn.functional.log_softmax(logits[0].astype("float32")).numpy(), caches

        return encode

    def onnx_graphs(self, network: nn.Layer) -> dict[str, Graph]:
        frontend = self.assets.frontend
        assert isinstance(frontend, FbankFrontend)
        graphs = {MAIN_GRAPH: filterbank_graph(network, frontend, self.export_inputs)}
        if chunking := self.chunking():
            longest = self.recipe.section("decode", SegmentKeys).segment_seconds
            tokens = len(self.tokens)
            graphs[STREAMING_GRAPH] = streaming_graph(network, frontend, chunking, tokens, longest)
        return graphs

    def onnx_files(self) -> dict[str, bytes]:
        return {TOKENS: sherpa.token_table(self.tokens.symbols)}
