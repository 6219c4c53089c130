"""How a FastConformer is trained and decoded, with each of its heads."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import paddle
from paddle import Tensor, nn

from ...assets import Assets
from ...data.batching.batch import Batch
from ...decoding import transducer_search
from ...decoding.search import Search
from ...devices.device import input_for
from ...devices.weights import declares_weights
from ...errors import InputError
from ...modules.ctc import ctc_loss
from ...modules.precision import at_least_fp32
from ...modules.transducer_loss import transducer_loss
from ...schema import Recipe
from ...tasks.asr import AsrTask
from ...tasks.base import Losses
from ...tasks.graph import Graph
from ...text.transcript import Transcript
from ...tokenizers.table import TOKENS
from ..ctc.task import CtcTask
from .frontend import NemoFrontend
from .network import CtcNetwork, Transducer
from .onnx import sherpa
from .onnx.graphs import ctc_graphs, transducer_graphs
from .settings import Shape, TransducerSettings


def choose_task(recipe: Recipe, assets: Assets) -> type[AsrTask]:
    is_ctc = recipe.section("model", TransducerSettings).head == "ctc"
    return FastCtcTask if is_ctc else TransducerTask


class FastConformerTask(AsrTask):
    """What the heads share."""

    @functools.cached_property
    def shape(self) -> Shape:
        frontend = self.assets.frontend
        assert isinstance(frontend, NemoFrontend)
        return self.recipe.section("model", TransducerSettings).shape(frontend.extract.bins)

    @property
    def frame_seconds(self) -> float:
        """The time from one of the encoder's frames to the next."""
        return self.assets.frontend.frame_seconds * self.shape.subsampling

    def build_model(self) -> nn.Layer:
        network = self.declare_network()
        for block in network.encoder.blocks:
            block.begin_with_convolution_alone()
        return network

    @declares_weights
    def declare_network(self) -> nn.Layer:
        kind = CtcNetwork if self.shape.head == "ctc" else Transducer
        return kind(self.shape, len(self.tokens), dict(self.recipe.model)["dropout"])

    def export_inputs(self, length: int) -> dict[str, np.ndarray]:
        size = (length % 2 + 1, length, self.shape.bins)
        features = np.random.default_rng(0).normal(size=size).astype(np.float32)
        return {"features": features, "lengths": length - np.arange(len(features))}


class FastCtcTask(FastConformerTask, CtcTask):
    def output_frame_seconds(self, inputs: int, outputs: int) -> float:
        return self.frame_seconds

    def onnx_graphs(self, network: nn.Layer) -> dict[str, Graph]:
        return ctc_graphs(network, self.shape, self.tokens)


class TransducerTask(FastConformerTask):
    named_rows: ClassVar[Mapping[str, tuple[str, int]]] = {
        "predictor.embedding.weight": (TOKENS, 0),
        "joint.weight": (TOKENS, 1),
        "joint.bias": (TOKENS, 0),
        "ctc.weight": (TOKENS, 1),
        "ctc.bias": (TOKENS, 0),
    }

    def loss(self, network: nn.Layer, batch: Batch) -> Losses:
        encoded, lengths = network.encoder(batch["features"], batch["features_lengths"])
        return self._losses(network, batch, encoded, lengths)

    def _losses(self, network: nn.Layer, batch: Batch, encoded: Tensor, lengths: Tensor) -> Losses:
        labels = batch["tokens"]
        blank = self.tokens.blank
        starts = paddle.full([labels.shape[0], 1], blank, labels.dtype)
        transducer = transducer_loss(
            network.projection(encoded),
            network.predictor(paddle.concat([starts, labels], axis=1)),
            *network.joint.weight_and_bias(),
            frames=lengths.numpy(),
            labels=labels.numpy(),
            label_counts=batch["tokens_lengths"].numpy(),
            blank=blank,
            durations=self.shape.durations,
        ).mean()
        if network.ctc is None:
            return {"loss": transducer}
        ctc = ctc_loss(network.ctc(encoded), lengths, labels, batch["tokens_lengths"], blank).mean()
        weight = self.recipe.section("model", TransducerSettings).ctc_weight
        total = weight * ctc + (1 - weight) * transducer
        return {"loss": total, "transducer": transducer, "ctc": ctc}

    @functools.cached_property
    def search(self) -> Search:
        return Search(self.recipe, self.tokens, self.assets.decoding_files)

    def check(self) -> None:
        self.search  # noqa: B018 (Building it reads the word list and the language model.)

    def validate(self, network: nn.Layer, batch: Batch) -> tuple[Losses, list[str]]:
        encoded, lengths = network.encoder(batch["features"], batch["features_lengths"])
        audio = _on_host(network.projection(encoded))
        found = transducer_search.greedy(self.steps(network), audio, lengths.numpy())
        texts = [self.tokens.decode(emission.token for emission in each) for each in found]
        return self._losses(network, batch, encoded, lengths), texts

    @paddle.no_grad()
    def recognise(self, network: nn.Layer, batch: Batch, with_times: bool) -> list[Transcript]:
        audio, lengths = self.encode(network, batch)
        steps = self.steps(network)
        return self.search.transduce(steps, audio, lengths, self.frame_seconds, with_times)

    def encode(self, network: nn.Layer, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """The frames that a search reads, and their lengths."""
        audio, lengths = network(batch["features"], batch["features_lengths"])
        return _on_host(audio), lengths.numpy()

    def steps(self, network: nn.Layer) -> transducer_search.Steps:
        return _PaddleSteps(network, self.shape, self.tokens.blank, self.shape.durations)

    def export_inputs(self, length: int) -> dict[str, np.ndarray]:
        raise InputError(
            "a transducer is three networks and a search, and --format inference holds one "
            "network. Use --format onnx."
        )

    def onnx_graphs(self, network: nn.Layer) -> dict[str, Graph]:
        frontend = self.assets.frontend
        assert isinstance(frontend, NemoFrontend)
        return transducer_graphs(network, self.shape, self.tokens, frontend.extract)

    def onnx_files(self) -> dict[str, bytes]:
        return {TOKENS: sherpa.token_table(self.tokens)}


@dataclass
class _PaddleSteps:
    network: nn.Layer
    shape: Shape
    blank: int
    durations: int

    def predict(
        self, tokens: np.ndarray, states: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """A row of `states` is [2, layers, width]."""
        if states is None:
            size = (len(tokens), 2, self.shape.predictor_layers, self.shape.predictor_width)
            states = np.zeros(size, np.float32)
        place = self.network.joint.bias.place
        hidden, cells = (paddle.to_tensor(x, place=place) for x in states.transpose(1, 2, 0, 3))
        text, *after = self.network.predictor.step(self._tensor(tokens), hidden, cells)
        return _on_host(text), paddle.stack(after).numpy().transpose(2, 0, 1, 3)

    def join(self, audio: np.ndarray, text: np.ndarray) -> np.ndarray:
        return _on_host(self.network.joint(self._tensor(audio), self._tensor(text)))

    def _tensor(self, array: np.ndarray) -> Tensor:
        return input_for(self.network.joint, array)


def _on_host(x: Tensor) -> np.ndarray:
    return at_least_fp32(x).numpy()
