"""A tiny wav2vec2 with random weights, for checks that must work without a download."""

import json
import string
from pathlib import Path
from typing import Any

import numpy as np

from ...checkpoint import tensor_file
from ...pretrained.hub.source import CONFIG
from ...pretrained.hub.weights import WEIGHTS
from .architecture import CTC_CLASS, VOCABULARY, Architecture
from .conversion import to_transformers
from .network import Wav2Vec2

_TOKENS = ("<pad>", "<s>", "</s>", "<unk>", "|", "'", *string.ascii_uppercase)
_CONFIG = {
    "model_type": "wav2vec2",
    "architectures": [CTC_CLASS],
    "conv_dim": [16, 16, 16],
    "conv_kernel": [40, 5, 4],
    "conv_stride": [20, 4, 4],
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_attention_heads": 8,
    "num_hidden_layers": 1,
    "num_conv_pos_embeddings": 16,
    "num_conv_pos_embedding_groups": 2,
    "vocab_size": len(_TOKENS),
}


def write_sample(folder: Path, **changes: Any) -> None:
    """Write the model into `folder` in the layout of transformers, with `changes` to its config."""
    config = _CONFIG | changes
    shape = Architecture.model_validate(config)
    rng = np.random.default_rng(0)
    weights = {}
    for name, tensor in Wav2Vec2(shape, len(_TOKENS)).state_dict().items():
        fresh = tensor.numpy()
        if fresh.ndim == 1:  # Biases start at 0, and the scales of norms at 1.
            weights[name] = fresh + rng.normal(0, 0.02, fresh.shape)
        else:
            weights[name] = rng.normal(0, 0.1, fresh.shape)
    weights = {name: array.astype(np.float32) for name, array in weights.items()}
    folder.mkdir(parents=True, exist_ok=True)
    tensor_file.write(folder / WEIGHTS, to_transformers(shape, weights), {"format": "pt"})
    (folder / CONFIG).write_text(json.dumps(config))
    (folder / VOCABULARY).write_text(json.dumps({token: n for n, token in enumerate(_TOKENS)}))
