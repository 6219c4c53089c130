"""Finds Whisper's tokenizer among a model's files, in the newer form or the older."""

import json
from collections.abc import Mapping
from typing import Any

from ...errors import InputError
from ...pretrained.settings import PREFIX
from .settings import ADDED_TOKENS, MERGES, TOKENIZER, TOKENIZER_CONFIG, VOCABULARY


def tokenizer_source(files: Mapping[str, bytes]) -> str:
    """The names of the files that describe the tokenizer, for a message."""
    if PREFIX + TOKENIZER in files:
        return TOKENIZER
    if PREFIX + VOCABULARY in files and PREFIX + MERGES in files:
        return f"{VOCABULARY} with {MERGES} and {ADDED_TOKENS}"
    raise InputError(
        f"the pretrained model has neither {TOKENIZER}, nor {VOCABULARY} with {MERGES}. Copy "
        f"{TOKENIZER} into its folder, from the model that it was tuned from."
    )


def tokenizer_description(files: Mapping[str, bytes]) -> dict[str, Any]:
    """What tokenizer.json holds, or would hold."""
    if PREFIX + TOKENIZER in files:
        return json.loads(files[PREFIX + TOKENIZER])
    vocabulary = json.loads(files[PREFIX + VOCABULARY])
    lines = files[PREFIX + MERGES].decode().splitlines()
    merges = [line for line in lines if line and not line.startswith("#version")]
    special = {token: n for token, n in vocabulary.items() if token == "<|endoftext|>"}
    config = json.loads(files.get(PREFIX + TOKENIZER_CONFIG, b"{}"))
    for number, token in dict(config.get("added_tokens_decoder", {})).items():
        special[token["content"]] = int(number)
    special |= json.loads(files.get(PREFIX + ADDED_TOKENS, b"{}"))
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    return {
        "version": "1.0",
        "added_tokens": [{"id": number, "content": token} for token, number in special.items()],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": merges},
    }
