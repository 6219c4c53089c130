"""How wav2vec2 is built, fed, loaded and exported. `CtcTask` trains and decodes it."""

import json
from collections.abc import Mapping, Sequence

import numpy as np
from paddle import nn

from ...data.batching.batch import Batch, Example
from ...data.utterance import Utterance
from ...devices.weights import declares_weights
from ...pretrained.hub.source import CONFIG
from ...schema import Recipe
from ...tasks.graph import MAIN_GRAPH, Graph
from ..ctc.graphs import waveform_graph
from ..ctc.task import CtcTask, Outputs
from . import conversion
from .architecture import CTC_CLASS, PREPROCESSOR, read_json
from .frontend import VARIANCE_FLOOR, WaveformFrontend
from .network import Wav2Vec2
from .settings import Wav2Vec2Settings
from .tokenizer import END, START, Wav2Vec2Tokenizer, pretrained_symbols

_NEW_ROW_DEVIATION = 0.02


class Wav2Vec2Task(CtcTask):
    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        assert isinstance(self.assets.frontend, WaveformFrontend)
        assert isinstance(self.assets.tokenizer, Wav2Vec2Tokenizer)
        self._frontend = self.assets.frontend
        self._tokenizer = self.assets.tokenizer
        self._settings = recipe.section("model", Wav2Vec2Settings)
        self._shape = self.assets.frontend.architecture

    @declares_weights
    def build_model(self) -> nn.Layer:
        return Wav2Vec2(self._shape, len(self._tokenizer), self._settings.dropout)

    def frozen_layers(self) -> Sequence[str]:
        return () if self._settings.train_feature_encoder else ("feature_encoder",)

    def example(
        self, utterance: Utterance, features: np.ndarray, rng: np.random.Generator | None
    ) -> Example:
        example = super().example(utterance, features, rng)
        if rng:
            example["masked"] = self._frontend.time_mask(len(features), rng)
        return example

    def forward(self, network: nn.Layer, batch: Batch) -> Outputs:
        return Outputs(*network(batch["features"], batch["features_lengths"], batch.get("masked")))

    def output_frame_seconds(self, inputs: int, outputs: int) -> float:
        return self._frontend.frame_seconds

    def export_inputs(self, length: int) -> dict[str, np.ndarray]:
        hop = self._shape.hop()
        shape = (length % 2 + 1, length * hop + self._shape.span())
        samples = np.random.default_rng(0).normal(size=shape).astype(np.float32)
        return {"features": samples, "lengths": shape[1] - hop * np.arange(len(samples))}

    def onnx_graphs(self, network: nn.Layer) -> dict[str, Graph]:
        floor = VARIANCE_FLOOR if self._frontend.is_standardised else None
        return {MAIN_GRAPH: waveform_graph(network, floor, self.export_inputs)}

    def from_pretrained(self, foreign: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return conversion.body_from_transformers(self._shape, foreign) | self._output(foreign)

    def _output(self, foreign: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The output layer: the pretrained row for each token that has one, or else a new row."""
        pretrained = pretrained_symbols(self.assets.pretrained_files)
        size = (len(self._tokenizer), self._shape.hidden_size)
        rng = np.random.default_rng(self.recipe.seed)
        weight = rng.normal(0, _NEW_ROW_DEVIATION, size).astype(np.float32)
        bias = np.zeros(len(weight), np.float32)
        if pretrained:
            found = foreign["lm_head.weight"].shape
            expected = (len(pretrained), size[1])
            if found != expected:
                raise self.recipe.error(
                    "model.pretrained",
                    f"its output layer is {list(found)}, and its {CONFIG} describes "
                    f"{list(expected)}. Download it again, or name another model.",
                )
            rows = self._tokenizer.rows_in(pretrained)
            weight[list(rows)] = foreign["lm_head.weight"][list(rows.values())]
            bias[list(rows)] = foreign["lm_head.bias"][list(rows.values())]
        return {"output.weight": np.ascontiguousarray(weight.T), "output.bias": bias}

    def to_pretrained(self, weights: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return conversion.to_transformers(self._shape, weights)

    def pretrained_files(self) -> dict[str, bytes]:
        config = read_json(self.assets.pretrained_files, CONFIG) | {
            "architectures": [CTC_CLASS],
            "vocab_size": len(self._tokenizer),
            "pad_token_id": self._tokenizer.blank,
            "bos_token_id": self._tokenizer.ids.get(START),
            "eos_token_id": self._tokenizer.ids.get(END),
            "dtype": "float32",
            "torch_dtype": "float32",  # its name before transformers 5
        }
        preprocessor = {
            "feature_extractor_type": "Wav2Vec2FeatureExtractor",
            "processor_class": "Wav2Vec2Processor",
            "feature_size": 1,
            "sampling_rate": self.recipe.data.sample_rate,
            "do_normalize": self._frontend.is_standardised,
            "padding_side": "right",
            "padding_value": 0.0,
            "return_attention_mask": True,  # Training here has never shown the model any padding.
        }
        return self._tokenizer.transformers_files() | {
            name: json.dumps(content, indent=2).encode()
            for name, content in ((CONFIG, config), (PREPROCESSOR, preprocessor))
        }
