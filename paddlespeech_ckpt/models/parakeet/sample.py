"""A tiny Parakeet with random weights, for checks that must work without a download."""

import json
import string
from pathlib import Path

import numpy as np

from ...checkpoint import tensor_file
from ...pretrained.hub.source import CONFIG
from ...pretrained.hub.weights import WEIGHTS
from ...tokenizers.subwords import WORD_START
from ..transducer.network import CtcNetwork, Transducer
from .architecture import Architecture
from .conversion import to_transformers
from .tokenizer import TOKENIZER

_LETTERS = string.ascii_lowercase
_TOKENS = ("<unk>", "<pad>", WORD_START, *_LETTERS, *(WORD_START + c for c in _LETTERS), "<blank>")
_ENCODER = {
    "model_type": "parakeet_encoder",
    "hidden_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 32,
    "conv_kernel_size": 5,
    "num_mel_bins": 16,
    "subsampling_conv_channels": 8,
    "scale_input": False,
}


def write_sample(folder: Path, head: str = "tdt", **changes: object) -> None:
    """Write the model in the layout of transformers, with `changes` to its encoder's config."""
    blank = len(_TOKENS) - 1
    config = {
        "model_type": f"parakeet_{head}",
        "encoder_config": _ENCODER | changes,
        "vocab_size": len(_TOKENS),
        "pad_token_id": blank if head == "ctc" else _TOKENS.index("<pad>"),
        "blank_token_id": blank,
        "decoder_hidden_size": 16,
        "num_decoder_layers": 2,
    }
    shape = Architecture.model_validate(config).shape
    network = (CtcNetwork if head == "ctc" else Transducer)(shape, len(_TOKENS), 0)
    rng = np.random.default_rng(0)
    weights = {}
    for name, tensor in network.state_dict().items():
        if tensor.ndim == 1 and "lstm" not in name:
            usual = 0 if name.endswith("bias") else tensor.numpy()  # Scales begin at 1.
            drawn = usual + rng.normal(0, 0.1, tensor.shape)
        else:
            drawn = rng.normal(0, 0.2, tensor.shape)
        weights[name] = drawn.astype(np.float32)
    folder.mkdir(parents=True, exist_ok=True)
    tensor_file.write(folder / WEIGHTS, to_transformers(shape, weights), {"format": "pt"})
    (folder / CONFIG).write_text(json.dumps(config))
    spaces = {"type": "Metaspace", "replacement": WORD_START, "prepend_scheme": "always"}
    model = {
        "type": "BPE",
        "unk_token": "<unk>",
        "vocab": {token: number for number, token in enumerate(_TOKENS)},
        "merges": [f"{WORD_START} {letter}" for letter in _LETTERS],
    }
    tokenizer = {"added_tokens": [], "pre_tokenizer": spaces, "decoder": spaces, "model": model}
    (folder / TOKENIZER).write_text(json.dumps({"version": "1.0", **tokenizer}))
