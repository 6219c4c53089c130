"""What a model offers for an export to ONNX. None of it imports Paddle."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, cast

import numpy as np

from ..assets import Assets
from ..schema import Recipe
from ..tokenizers.phonemes import PhonemeTokenizer

MAIN_GRAPH = "model.onnx"
STREAMING_GRAPH = "model-streaming.onnx"
ENCODER_GRAPH = "encoder.onnx"  # It and a decoder stand in place of the main graph.
DECODER_GRAPH = "decoder.onnx"
JOINER_GRAPH = "joiner.onnx"  # A transducer has it beside those two.


@dataclass(frozen=True)
class Graph:
    """One ONNX file.

    Attributes:
        layer: the Paddle layer that computes it.
        inputs: gives made-up arguments for `layer`, by name, for a length. An axis that varies
            with the length is left free.
        outputs: the names of the results. Those without one are numbered.
        defaults: the values of the inputs that a caller may leave out.
        metadata: keys and values for the program that runs it.
        write: writes the file in place of paddle2onnx. It takes the path, the metadata, and
            whether to use int8. `layer` then only checks the result.
        has_int8: False keeps it in float32 under `--int8`.
    """

    layer: Any
    inputs: Callable[[int], dict[str, np.ndarray]]
    outputs: Sequence[str] = ()
    defaults: Mapping[str, np.ndarray] = field(default_factory=dict)
    metadata: Mapping[str, object] = field(default_factory=dict)
    write: Callable[[Path, Mapping[str, object], bool], None] | None = None
    has_int8: bool = True


class VoiceInterface:
    """What a voice's network takes and gives, the same in Paddle and in an export."""

    makes_samples: ClassVar[bool] = False  # or else a log mel spectrogram, for a vocoder

    def __init__(self, recipe: Recipe, assets: Assets) -> None:
        self.recipe = recipe
        self.assets = assets
        self.tokenizer = cast(PhonemeTokenizer, assets.tokenizer)

    def inputs(
        self, symbols: Sequence[str], speaker: int, speed: float, pitch: float
    ) -> dict[str, np.ndarray]:
        """The arguments of `TtsTask.speak` for a sentence, which are also those of its graph."""
        return {
            "tokens": np.array([self.tokenizer.encode_sentence(symbols)], np.int64),
            "speaker": np.array([speaker], np.int64),
            "speed": np.array([speed], np.float32),
            "pitch": np.array([pitch], np.float32),
        }

    def result(self, output: np.ndarray) -> np.ndarray:
        """The sentence's log mel [frames, bins] or its samples, from the output of `speak`."""
        return output[0]

    def graph(self, layer: Any) -> Graph:
        """The graph of a `layer` whose `forward` is `TtsTask.speak`."""
        return Graph(layer, self.made_up_inputs, ["log_mel"])

    def files(self) -> dict[str, bytes]:
        """What other programs need beside that graph."""
        return {}

    def made_up_inputs(self, length: int) -> dict[str, np.ndarray]:
        symbols = np.random.default_rng(0).choice(self.tokenizer.symbols, length).tolist()
        return self.inputs(symbols, max(0, len(self.assets.speakers) - 1), 0.9, 1.1)
