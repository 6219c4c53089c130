"""Whisper's tensors and files, between their form in transformers and ours."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ...pretrained.hub.source import CONFIG
from .architecture import SAMPLE_RATE, WINDOW_FRAMES, WINDOW_SECONDS, Architecture
from .frontend import HOP, N_FFT
from .settings import GENERATION
from .tokenizer import WhisperTokenizer

_PREFIX = "model."
_TIED_OUTPUT = "proj_out.weight"  # a copy of the embedding, which some files hold
_PROJECTIONS = {"query": "q_proj", "key": "k_proj", "value": "v_proj", "output": "out_proj"}
_ATTENTIONS = {
    "encoder": {"attention": "self_attn"},
    "decoder": {"attention": "self_attn", "cross_attention": "encoder_attn"},
}


def tensor_names(shape: Architecture) -> Iterator[tuple[str, str, bool]]:
    """Each tensor's name here, its name in transformers, and whether it is transposed there."""
    yield "decoder.embedding", "decoder.embed_tokens.weight", False
    yield from _layer("encoder.conv1", "encoder.conv1")
    yield from _layer("encoder.conv2", "encoder.conv2")
    for part, count in (("encoder", shape.encoder_layers), ("decoder", shape.decoder_layers)):
        yield f"{part}.positions", f"{part}.embed_positions.weight", False
        yield from _layer(f"{part}.norm", f"{part}.layer_norm")
        for number in range(count):
            ours = f"{part}.blocks.{number}"
            theirs = f"{part}.layers.{number}"
            yield from _layer(f"{ours}.feed_forward_norm", f"{theirs}.final_layer_norm")
            yield from _layer(f"{ours}.expand", f"{theirs}.fc1", is_linear=True)
            yield from _layer(f"{ours}.contract", f"{theirs}.fc2", is_linear=True)
            for attention, foreign in _ATTENTIONS[part].items():
                yield from _attention(f"{ours}.{attention}", f"{theirs}.{foreign}")


def _attention(ours: str, theirs: str) -> Iterator[tuple[str, str, bool]]:
    yield from _layer(f"{ours}_norm", f"{theirs}_layer_norm")
    for name, foreign in _PROJECTIONS.items():
        has_bias = name != "key"
        yield from _layer(f"{ours}.{name}", f"{theirs}.{foreign}", True, has_bias)


def _layer(
    ours: str, theirs: str, is_linear: bool = False, has_bias: bool = True
) -> Iterator[tuple[str, str, bool]]:
    yield f"{ours}.weight", f"{theirs}.weight", is_linear
    if has_bias:
        yield f"{ours}.bias", f"{theirs}.bias", False


def from_transformers(
    foreign: Mapping[str, np.ndarray], shape: Architecture
) -> dict[str, np.ndarray]:
    """A tensor that has no place here keeps its name, so that loading reports it."""
    rest = {name.removeprefix(_PREFIX): array for name, array in foreign.items()}
    rest.pop(_TIED_OUTPUT, None)
    weights = {}
    for ours, theirs, is_transposed in tensor_names(shape):
        array = rest.pop(theirs)
        weights[ours] = array.T if is_transposed else array
    return weights | rest


def to_transformers(
    weights: Mapping[str, np.ndarray], shape: Architecture
) -> dict[str, np.ndarray]:
    """The tensors of a `WhisperForConditionalGeneration`."""
    return {
        _PREFIX + theirs: weights[ours].T if is_transposed else weights[ours]
        for ours, theirs, is_transposed in tensor_names(shape)
    }


def transformers_files(
    stored: Mapping[str, bytes],
    shape: Architecture,
    tokenizer: WhisperTokenizer,
    language: int | None,
    suppressed: tuple[list[int], list[int]],
) -> dict[str, bytes]:
    """The pretrained model's files, changed so that `generate` decodes as we do.

    Args:
        stored: those files, by their own names.
        shape: the model's architecture.
        tokenizer: its tokenizer.
        language: the token of the language to transcribe in, or None to detect it.
        suppressed: the tokens that are never chosen, and those that never come first.
    """
    generation: dict[str, Any] = {
        "decoder_start_token_id": tokenizer.start,
        "eos_token_id": tokenizer.end,
        "pad_token_id": tokenizer.end,
        "no_timestamps_token_id": tokenizer.ids["<|notimestamps|>"],
        "max_length": shape.max_target_positions,
        **tokenizer.generation,
        "is_multilingual": bool(tokenizer.languages),
        "suppress_tokens": [token for token in suppressed[0] if token <= tokenizer.no_timestamps],
        "begin_suppress_tokens": suppressed[1] or None,
        "return_timestamps": False,
    }
    # With the last of these, transformers would rebuild the settings from config.json.
    for outdated in ("forced_decoder_ids", "language", "_from_model_config"):
        generation.pop(outdated, None)
    if tokenizer.languages:
        generation |= {
            "lang_to_id": {tokenizer.symbols[n]: n for n in tokenizer.languages.values()},
            "task_to_id": {t: tokenizer.ids[f"<|{t}|>"] for t in ("transcribe", "translate")},
            "task": tokenizer.task,
        }
    if language:
        generation["language"] = tokenizer.symbols[language]

    config = json.loads(stored[CONFIG]) | {"architectures": ["WhisperForConditionalGeneration"]}
    config |= dict.fromkeys(("forced_decoder_ids", "suppress_tokens", "begin_suppress_tokens"))
    config |= dict.fromkeys(("dtype", "torch_dtype"), "float32")
    preprocessor = {
        "feature_extractor_type": "WhisperFeatureExtractor",
        "processor_class": "WhisperProcessor",
        "feature_size": shape.num_mel_bins,
        "sampling_rate": SAMPLE_RATE,
        "chunk_length": WINDOW_SECONDS,
        "n_samples": WINDOW_SECONDS * SAMPLE_RATE,
        "nb_max_frames": WINDOW_FRAMES,
        "n_fft": N_FFT,
        "hop_length": HOP,
    }
    written = {CONFIG: config, GENERATION: generation, "preprocessor_config.json": preprocessor}
    return {**stored, **{name: json.dumps(v, indent=2).encode() for name, v in written.items()}}
