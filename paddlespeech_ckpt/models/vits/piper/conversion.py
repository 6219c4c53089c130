"""A Piper voice as keys of a recipe, and as the tables that a run stores."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ....assets import SPEAKERS, UNNAMED_SPEAKER
from ....errors import InputError
from ....pretrained.piper.source import PIPER, PiperSource
from ....pretrained.settings import PREFIX, ConvertedFormat
from ....text.normal_form import normalise
from ....text.pronunciation import SPACE
from ....tokenizers.table import TOKENS, write_table
from .tokenizer import unused_symbol
from .weights import convert_generator, sizes

CONTENTS = f"{PREFIX}contents.json"  # what the voice's file held, for a resumed run
POSTERIOR = "posterior_encoder."
# What only training uses, and an .onnx therefore lacks.
TRAINING_LAYERS = (
    POSTERIOR,
    "duration_predictor.posterior.",
    "duration_predictor.posterior_flow.",
    "duration_predictor.flow.couplings.0.",
)
_TEXT_KINDS = {"espeak": "espeak", "text": "characters"}  # by `phoneme_type`
_WINDOW_HOPS = 4  # An .onnx does not show its window, and Piper's is this long.
_DISCRIMINATOR = {
    "scale_channels": [16, 64, 256, 1024, 1024],
    "periods": [2, 3, 5, 7, 11],
    "period_channels": [32, 128, 512, 1024, 1024],
}
_OPTIMIZER = {"name": "adamw", "lr": 2e-4, "groups": []}


class PiperFormat(ConvertedFormat):
    def open(self, name: str, revision: str | None, relative_to: Path) -> PiperSource:
        return PiperSource(name, revision, relative_to)

    def recipe_keys(self, source: PiperSource) -> dict[str, Any]:
        return self._keys(source, _weights_of(source))

    def untuned_settings(self, source: PiperSource) -> list[str]:
        """The config's noise is that of a tuned voice, which has learned with less."""
        return [f"model.{key}={value}" for key, value in _noise_of(source).items()]

    def read_files(self, source: PiperSource) -> dict[str, bytes]:
        weights = _weights_of(source)
        keys = self._keys(source, weights)  # It also refuses what is not supported.
        contents = {
            "missing": [layer for layer in TRAINING_LAYERS if _lacks(weights, layer)],
            "has_speakers": "speakers.weight" in weights,
            "sample_rate": source.config.audio.sample_rate,
            "espeak_voice": keys["data"]["espeak_voice"],
        }
        return {
            TOKENS: write_table(_symbols(source, len(weights["text_encoder.embedding.weight"]))),
            SPEAKERS: write_table(_speakers(source, len(weights.get("speakers.weight", [0])))),
            CONTENTS: json.dumps(contents).encode(),
        }

    def _keys(self, source: PiperSource, weights: Mapping[str, np.ndarray]) -> dict[str, Any]:
        config = source.config
        keys = source.contents.own_keys or _pipers_keys(source, weights)
        model = {"length_scale": config.inference.length_scale}
        data = {"sample_rate": config.audio.sample_rate}
        sections = {"model": keys["model"] | model, "data": keys["data"] | data}
        if not _lacks(weights, POSTERIOR):  # It goes on training as Piper has trained it.
            sections["model"] |= _noise_of(source)
            sections["optimizer"] = _OPTIMIZER
        return sections


PIPER_FORMAT = PiperFormat(PIPER)


def _noise_of(source: PiperSource) -> dict[str, float]:
    inference = source.config.inference
    return {"noise_scale": inference.noise_scale, "duration_noise_scale": inference.noise_w}


def _lacks(weights: Mapping[str, np.ndarray], layer: str) -> bool:
    return not any(path.startswith(layer) for path in weights)


def _weights_of(source: PiperSource) -> dict[str, np.ndarray]:
    weights = convert_generator(source.read_weights())
    for needed in ("text_encoder.embedding.weight", "duration_predictor.flow.log_scale"):
        if needed not in weights:
            raise _not_piper(source, f"it has no {needed}")
    return weights


def _pipers_keys(source: PiperSource, weights: Mapping[str, np.ndarray]) -> dict[str, Any]:
    config = source.config
    contents = source.contents
    if config.phoneme_type not in _TEXT_KINDS:
        raise InputError(
            f"{source.config_file}: the phoneme_type '{config.phoneme_type}' is not supported. "
            f"Name a voice of the type {' or '.join(_TEXT_KINDS)}."
        )
    try:
        model = sizes(weights, len(contents.dilations))
        kernels = [
            weights[f"decoder.upsamples.{stage}.weight"].shape[2]
            for stage in range(len(contents.strides))
        ]
    except KeyError as error:
        raise _not_piper(source, f"it has no {error.args[0]}") from None
    if not kernels or kernels != [2 * stride for stride in contents.strides]:
        raise _not_piper(source, "its upsampling kernels are not twice as long as their strides")
    model["decoder"] |= {"upsample_scales": contents.strides, "block_dilations": contents.dilations}
    hop = math.prod(contents.strides)
    data = {
        "text": _TEXT_KINDS[config.phoneme_type],
        "espeak_voice": config.espeak.voice or None,
        "hop_length": hop,
        "n_fft": _WINDOW_HOPS * hop,
    }
    first = weights.get(f"{POSTERIOR}input.weight")
    if first is not None:
        data["n_fft"] = 2 * (len(first) - 1)
        model["discriminator"] = _DISCRIMINATOR
    return {"model": model, "data": data}


def _not_piper(source: PiperSource, cause: str) -> InputError:
    return InputError(
        f"{source.weights_file} is not laid out as Piper's voices are: {cause}. Name a file as "
        "Piper wrote it, with the usual duration predictor, and not an optimised copy."
    )


def _symbols(source: PiperSource, rows: int) -> list[str]:
    config = source.config
    clusters = {"".join(cluster) for cluster in config.vowel_clusters or ()}
    names: dict[int, str] = {}
    for symbol, (number,) in config.phoneme_id_map.items():
        if number >= rows:
            raise _mismatch(source, f"the id {number} for '{symbol}'", f"{rows} symbols")
        # Newer tables list some diphthongs, which only a voice with `vowel_clusters` has learned.
        is_read = len(symbol) == 1 or symbol in clusters or config.phoneme_type not in _TEXT_KINDS
        if is_read and "\n" not in symbol:
            names.setdefault(number, SPACE if symbol == " " else symbol)
    return [names.get(number, unused_symbol(number)) for number in range(rows)]


def _speakers(source: PiperSource, rows: int) -> list[str]:
    if source.config.num_speakers != rows:
        raise _mismatch(source, f"{source.config.num_speakers} speakers", str(rows))
    names = {number: normalise(name) for name, number in source.config.speaker_id_map.items()}
    return [names.get(n) or (str(n) if rows > 1 else UNNAMED_SPEAKER) for n in range(rows)]


def _mismatch(source: PiperSource, described: str, found: str) -> InputError:
    return InputError(
        f"{source.config_file} has {described}, and {source.weights_file.name} has {found}. Use "
        "the JSON file that came with the voice."
    )
