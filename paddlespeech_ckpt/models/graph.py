"""What a model offers for an export to ONNX. None of it imports Paddle."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from ..tokenizers.phonemes import PhonemeTokenizer
from ..tokenizers.table import Tokenizer

MAIN_GRAPH, STREAMING_GRAPH = "model.onnx", "model-streaming.onnx"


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
    """

    layer: Any
    inputs: Callable[[int], dict[str, np.ndarray]]
    outputs: Sequence[str] = ()
    defaults: Mapping[str, np.ndarray] = field(default_factory=dict)
    metadata: Mapping[str, object] = field(default_factory=dict)


def voice_inputs(
    tokenizer: Tokenizer, symbols: Sequence[str], speaker: int, speed: float, pitch: float
) -> dict[str, np.ndarray]:
    """The arguments of `TtsModel.speak`, which are also those of a voice's graph."""
    return {
        "tokens": np.array([cast(PhonemeTokenizer, tokenizer).encode_sentence(symbols)], np.int64),
        "speaker": np.array([speaker], np.int64),
        "speed": np.array([speed], np.float32),
        "pitch": np.array([pitch], np.float32),
    }
