"""The interface of a model, and what each task asks of its models in addition."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Protocol

import numpy as np
import paddle
from paddle import Tensor, nn

from ..assets import Assets
from ..data.batching.batch import Batch, Example
from ..data.utterance import Utterance
from ..devices.device import input_for
from ..errors import InputError
from ..pretrained.settings import ORIGIN, PREFIX
from ..schema import Recipe
from ..text.transcript import Transcript
from ..text.transcript import Word as Word
from .graph import MAIN_GRAPH, Graph, VoiceInterface

Losses = dict[str, Tensor]  # "loss" is minimised, and the others are only logged


class Model:
    """How one kind of network is built, fed and trained. The weights are in the network."""

    network_name: ClassVar[str] = "main"  # under which checkpoints store the network
    # For fine-tuning: the tensors with a row for each line of a table, as path -> (table, axis).
    named_rows: ClassVar[Mapping[str, tuple[str, int]]] = {}
    # How the paths begin of tensors that a pretrained model lacks. They keep their fresh values.
    new_layers: tuple[str, ...] = ()
    # Steps that only prepare for the real training. Their checkpoints are not ranked.
    first_stage_steps = 0
    first_stage_key = ""  # which sets their number

    def __init__(self, recipe: Recipe, assets: Assets) -> None:
        self.recipe = recipe
        self.assets = assets

    def build_network(self) -> nn.Layer:
        """A network with fresh weights."""
        raise InputError(f"the task {self.recipe.task} has to implement build_model().")

    def frozen_layers(self) -> Sequence[str]:
        """Patterns, as in `train.freeze`, of the layers that this model never trains."""
        return ()

    def auxiliary_networks(self) -> dict[str, nn.Layer]:
        """Networks that only help to train the main one. Each gets an optimizer of its own."""
        return {}

    def is_trained(self, network_name: str, step: int) -> bool:
        """Whether a network's optimizer takes this step."""
        return True

    def rate_factor(self, step: int) -> float:
        """For a model that trains in stages, what the schedule's rate is multiplied by."""
        return 1.0

    def example(
        self, utterance: Utterance, features: np.ndarray, rng: np.random.Generator | None
    ) -> Example:
        """An utterance's part of a batch, from its extracted features."""
        tokens = np.array(self.assets.tokenizer.encode(utterance.text), int)
        return {"features": self.assets.frontend(features, rng), "tokens": tokens}

    def loss(self, network: nn.Layer, batch: Batch) -> Losses:
        raise InputError(f"the task {self.recipe.task} has to implement loss().")

    def export_inputs(self, length: int) -> dict[str, np.ndarray]:
        """Made-up arguments for the network. An axis that varies with `length` is left free."""
        raise InputError(f"to be exported, the task {self.recipe.task} needs export_inputs().")

    def onnx_graphs(self, network: nn.Layer) -> dict[str, Graph]:
        """The graphs of an export to ONNX, by file name."""
        raise InputError(
            "this model has no form for ONNX. The CTC recognisers, the voices and the vocoders "
            "have one; for Whisper, use --format transformers."
        )

    # For a row with a `PretrainedFormat`.

    def from_pretrained(self, foreign: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The pretrained model's tensors under the network's paths and in its layout.

        Tensors in `named_rows` may be left out, and then keep their fresh values.
        """
        raise NotImplementedError

    def to_pretrained(self, weights: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The reverse of `from_pretrained`."""
        raise NotImplementedError

    def pretrained_files(self) -> dict[str, bytes]:
        """The files beside the weights in an export for transformers."""
        stored = self.assets.pretrained_files
        return {name.removeprefix(PREFIX): stored[name] for name in stored if name != ORIGIN}


class Decoder(Protocol):
    """Decodes as the recipe's `decode:` section says."""

    def __call__(self, network: nn.Layer, batch: Batch, with_times: bool) -> list[Transcript]:
        """Each utterance's text and, `with_times`, its words, timed from its own start."""


class AsrModel(Model):
    def validate(self, network: nn.Layer, batch: Batch) -> tuple[Losses, list[str]]:
        """The losses of a dev batch, and its texts by the quickest kind of decoding."""
        raise NotImplementedError

    def build_decoder(self) -> Decoder:
        """Raises an `InputError` if a word list or a language model cannot be used."""
        raise NotImplementedError


class TtsModel(Model):
    interface: ClassVar[type[VoiceInterface]] = VoiceInterface  # the `voice` of its row

    def generate(self, network: nn.Layer, batch: Batch) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each utterance's log mel [frames, bins] from its text alone, and its recording's."""
        raise NotImplementedError

    def durations(self, network: nn.Layer, batch: Batch) -> list[np.ndarray]:
        """For each utterance, how many frames of its recording each token takes."""
        raise NotImplementedError

    def speak(self, *inputs: Any, **named: Any) -> Tensor:
        """One sentence's output, from the network and then the `inputs` of its `interface`.

        By default these are `tokens` [1, length] and `speaker`, `speed` and `pitch` [1], and the
        output is the log mel [1, frames, bins], as a vocoder takes it. An export traces this
        method, so it must not read a tensor's values.
        """
        raise NotImplementedError

    def synthesize(
        self, network: nn.Layer, symbols: Sequence[str], speaker: int, speed: float, pitch: float
    ) -> np.ndarray:
        """One sentence's log mel [frames, bins], or its samples if the model makes them."""
        interface = self.interface(self.recipe, self.assets)
        inputs = interface.inputs(symbols, speaker, speed, pitch)
        # The speed sets the frames' positions, so a model in half precision must not round it.
        place = input_for(network, 0).place
        tensors = [paddle.to_tensor(array, place=place) for array in inputs.values()]
        with paddle.no_grad():
            return interface.result(self.speak(network, *tensors).astype("float32").numpy())

    def onnx_graphs(self, network: nn.Layer) -> dict[str, Graph]:
        interface = self.interface(self.recipe, self.assets)
        return {MAIN_GRAPH: interface.graph(_Speaking(self, network))}


def denormalised(x: Tensor, mean: np.ndarray, deviation: np.ndarray) -> Tensor:
    """Return `x * deviation + mean` in float32, in a way that an export can trace."""
    place = x.place if paddle.in_dynamic_mode() else None
    scale = paddle.to_tensor(deviation, "float32", place)
    return x.astype("float32") * scale + paddle.to_tensor(mean, "float32", place)


class _Speaking(nn.Layer):
    def __init__(self, definition: TtsModel, network: nn.Layer) -> None:
        super().__init__()
        self._definition, self.network = definition, network

    def forward(self, tokens: Tensor, second: Tensor, third: Tensor, last: Any = None) -> Tensor:
        """Paddle cannot trace `*inputs`. A voice has three or four."""
        inputs = [tokens, second, third] if last is None else [tokens, second, third, last]
        return self._definition.speak(self.network, *inputs)
