"""Writes a tiny Whisper with random weights, for `doctor --train` and for tests."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from ...checkpoint import tensor_file
from ...pretrained.hub.source import CONFIG
from ...pretrained.hub.weights import WEIGHTS
from .architecture import Architecture
from .conversion import tensor_names
from .network import Whisper
from .settings import GENERATION, TOKENIZER

_SPECIAL = (
    *("endoftext", "startoftranscript", "en", "de", "zh", "no", "translate", "transcribe"),
    *("startoflm", "startofprev", "nospeech", "notimestamps"),
)
_TIMESTAMPS = 1501
_LONGEST_TEXT = 10  # tokens, with the prompt
_SIZES = {
    "d_model": 16,
    "num_mel_bins": 20,
    "encoder_layers": 1,
    "encoder_attention_heads": 2,
    "encoder_ffn_dim": 32,
    "decoder_layers": 1,
    "decoder_attention_heads": 2,
    "decoder_ffn_dim": 32,
}


def write_sample(folder: Path, is_multilingual: bool = True, **sizes: int) -> None:
    """Write the model as transformers would. `sizes` replace entries of its config.json."""
    folder.mkdir(parents=True, exist_ok=True)
    ids = _write_tokenizer(folder / TOKENIZER)
    shape = Architecture.model_validate(_SIZES | sizes | {"vocab_size": len(ids) + _TIMESTAMPS})
    end = ids["<|endoftext|>"]
    tokens = dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), end)
    tokens["decoder_start_token_id"] = ids["<|startoftranscript|>"]
    config: dict[str, Any] = {"model_type": "whisper", **shape.model_dump(), **tokens}
    (folder / CONFIG).write_text(json.dumps(config))
    (folder / GENERATION).write_text(json.dumps({"is_multilingual": is_multilingual, **tokens}))

    rng = np.random.default_rng(0)
    weights = {}
    fresh = Whisper(shape).state_dict()
    for ours, theirs, is_transposed in tensor_names(shape):
        size = fresh[ours].shape[::-1] if is_transposed else fresh[ours].shape
        spread = np.prod(size[1:]) ** -0.5 if len(size) > 1 else 0.1
        mean = 1 if ours.endswith("norm.weight") else 0
        weights[f"model.{theirs}"] = rng.normal(mean, spread, size).astype(np.float32)
    # A random decoder never stops. This one is pushed towards the end token after a few steps.
    embedding, positions = (
        weights[f"model.decoder.embed_{n}.weight"] for n in ("tokens", "positions")
    )
    embedding[end] *= 1.5
    positions[_LONGEST_TEXT:] += 20 * embedding[end]
    tensor_file.write(folder / WEIGHTS, weights, metadata={"format": "pt"})


def _write_tokenizer(path: Path) -> dict[str, int]:
    """A token for each byte, and then the special ones."""
    # Byte-level BPE writes a printable byte as itself, and the 68 others as U+0100 and upwards.
    codes = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100 + 68)]
    vocabulary = {chr(code): number for number, code in enumerate(codes)}
    special = {f"<|{name}|>": number for number, name in enumerate(_SPECIAL, len(codes))}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    description = {
        "version": "1.0",
        "added_tokens": [
            {"id": number, "content": name, "special": True, **flags}
            for name, number in special.items()
        ],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
    }
    path.write_text(json.dumps(description))
    return vocabulary | special
