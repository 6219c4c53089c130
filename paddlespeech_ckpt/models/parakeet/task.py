"""How Parakeet is loaded and exported. The tasks of `transducer/` train and decode it."""

import functools
import json
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from ...assets import Assets
from ...pretrained.hub.source import CONFIG
from ...pretrained.settings import PREFIX
from ...schema import Recipe
from ...tasks.asr import AsrTask
from ..transducer.frontend import PREEMPHASIS, NemoLogMel
from ..transducer.settings import Shape
from ..transducer.task import FastConformerTask, FastCtcTask, TransducerTask
from . import conversion
from .architecture import SAMPLE_RATE, Architecture
from .tokenizer import padding_token, transformers_files


def choose_task(recipe: Recipe, assets: Assets) -> type[AsrTask]:
    is_ctc = Architecture.read(assets.pretrained_files).head == "ctc"
    return ParakeetCtcTask if is_ctc else ParakeetTransducerTask


class ParakeetTask(FastConformerTask):
    build_model = FastConformerTask.declare_network

    @functools.cached_property
    def shape(self) -> Shape:
        return Architecture.read(self.assets.pretrained_files).shape

    def from_pretrained(self, foreign: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return conversion.from_transformers(self.shape, foreign)

    def to_pretrained(self, weights: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return conversion.to_transformers(self.shape, weights)

    def pretrained_files(self) -> dict[str, bytes]:
        is_ctc = self.shape.head == "ctc"
        tokens = len(self.tokens)
        padding = padding_token(self.tokens, is_ctc)
        config = json.loads(self.assets.pretrained_files[PREFIX + CONFIG])
        config |= {"vocab_size": tokens, "pad_token_id": padding, "dtype": "float32"}
        files = transformers_files(self.tokens, is_ctc)
        files["processor_config.json"] = self._processor_config()
        if not is_ctc:
            config["blank_token_id"] = self.tokens.blank
            files["generation_config.json"] = {
                "decoder_start_token_id": self.tokens.blank,
                "pad_token_id": padding,
                "eos_token_id": padding,  # Without one, a text that has ended is not filled up.
                "suppress_tokens": list(range(tokens, tokens + self.shape.durations)) or None,
            }
        return {
            name: json.dumps(content, ensure_ascii=False, indent=2).encode()
            for name, content in (files | {CONFIG: config}).items()
        }

    def _processor_config(self) -> dict[str, Any]:
        mel = NemoLogMel(SAMPLE_RATE, self.shape.bins)
        return {
            "processor_class": "ParakeetProcessor",
            "blank_token": self.tokens.symbols[self.tokens.blank],
            "decoder_type": self.shape.head,
            "feature_extractor": {
                "feature_extractor_type": "ParakeetFeatureExtractor",
                "feature_size": mel.bins,
                "sampling_rate": SAMPLE_RATE,
                "hop_length": mel.hop,
                "win_length": mel.window_length,
                "n_fft": mel.n_fft,
                "preemphasis": PREEMPHASIS,
                "return_attention_mask": True,
            },
        }


class ParakeetCtcTask(ParakeetTask, FastCtcTask):
    pass


class ParakeetTransducerTask(ParakeetTask, TransducerTask):
    named_rows: ClassVar[Mapping[str, tuple[str, int]]] = {
        name: rows for name, rows in TransducerTask.named_rows.items() if "ctc" not in name
    }
