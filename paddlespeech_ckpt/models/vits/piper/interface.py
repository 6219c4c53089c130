"""A voice's graph and files as Piper and sherpa-onnx expect them. None of it imports Paddle."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from ....assets import Assets
from ....pretrained.piper.config import END, PAD, START, Audio, Espeak, Inference, PiperConfig
from ....pretrained.piper.onnx_file import OWN_KEYS, OWN_TENSORS
from ....schema import Recipe
from ....tasks.graph import MAIN_GRAPH, Graph, VoiceInterface
from ....terminal import log
from ....text.pronunciation import SPACE
from ....tokenizers.phonemes import PhonemeKeys
from ....tokenizers.table import TOKENS
from ..settings import VitsSettings
from .tokenizer import PiperTokenizer, is_unused

# The keys that a later run needs in order to start from an export.
_DATA_KEYS = ("text", "phone_set", "espeak_voice", "spaces", "hop_length", "n_fft")
_MODEL_KEYS = (
    *("width", "heads", "latent_width", "encoder_layers", "feed_forward", "kernel"),
    *("duration_couplings", "flow_couplings", "flow_layers", "speaker_width", "decoder"),
)


class PiperInterface(VoiceInterface):
    makes_samples = True
    tokenizer: PiperTokenizer

    def __init__(self, recipe: Recipe, assets: Assets) -> None:
        super().__init__(recipe, assets)
        self._keys = recipe.section("model", VitsSettings)

    def inputs(
        self, symbols: Sequence[str], speaker: int, speed: float, pitch: float
    ) -> dict[str, np.ndarray]:
        keys = self._keys
        ids = self.tokenizer.encode_sentence(symbols)
        scales = keys.noise_scale, keys.length_scale / speed, keys.duration_noise_scale
        return {
            "input": np.array([ids], np.int64),
            "input_lengths": np.array([len(ids)], np.int64),
            "scales": np.array(scales, np.float32),
            **({"sid": np.array([speaker], np.int64)} if len(self.assets.speakers) > 1 else {}),
        }

    def result(self, output: np.ndarray) -> np.ndarray:
        return output.ravel()

    def made_up_inputs(self, length: int) -> dict[str, np.ndarray]:
        return super().made_up_inputs(length // 4)  # Each symbol makes thousands of samples.

    def graph(self, layer: Any) -> Graph:
        values = self.recipe.as_dict()
        model = {key: values["model"][key] for key in _MODEL_KEYS}
        vectors = layer.network.speakers
        if vectors is not None:
            model["speaker_width"] = vectors.weight.shape[1]
        data = {key: values["data"][key] for key in _DATA_KEYS}
        own = {
            OWN_KEYS: json.dumps({"model": model, "data": data | {"espeak_voice": self._voice()}}),
            OWN_TENSORS: json.dumps({path: p.name for path, p in layer.named_parameters()}),
        }
        return Graph(layer, self.made_up_inputs, ["output"], metadata=self._for_sherpa() | own)

    def files(self) -> dict[str, bytes]:
        kind = self.tokenizer.kind
        ids = self._ids()
        if kind not in ("espeak", "characters"):
            log.warning(
                "Piper and sherpa-onnx cannot turn text into the phones of 'data.text: %s'. "
                "This package speaks the export; for those two, train with 'espeak'.",
                kind,
            )
        keys = self._keys
        speakers = self.assets.speakers
        config = PiperConfig(
            audio=Audio(sample_rate=self.recipe.data.sample_rate),
            espeak=Espeak(voice=self._voice() or ""),
            inference=Inference(
                noise_scale=keys.noise_scale,
                length_scale=keys.length_scale,
                noise_w=keys.duration_noise_scale,
            ),
            phoneme_type="text" if kind == "characters" else kind,
            phoneme_id_map={symbol: [number] for symbol, number in ids.items()},
            vowel_clusters=[list(cluster) for cluster in self.tokenizer.clusters] or None,
            num_symbols=len(self.tokenizer),
            num_speakers=len(speakers),
            speaker_id_map={name: number for number, name in enumerate(speakers)},
        )
        table = "".join(f"{symbol} {ids[symbol]}\n" for symbol in ids if len(symbol) == 1)
        return {
            f"{MAIN_GRAPH}.json": config.model_dump_json(indent=2, exclude_none=True).encode(),
            TOKENS: table.encode(),
        }

    def _voice(self) -> str | None:
        return self.tokenizer.espeak_voice() if self.tokenizer.kind == "espeak" else None

    def _ids(self) -> dict[str, int]:
        used = {s: number for s, number in self.tokenizer.ids.items() if not is_unused(s)}
        ids = {" " if symbol == SPACE else symbol: number for symbol, number in used.items()}
        if not self.recipe.section("data", PhonemeKeys).spaces:
            ids.pop(" ", None)  # Piper skips what is not listed.
        if self.tokenizer.kind == "characters":  # Piper does not lower the case of a text.
            ids |= {s.upper(): n for s, n in ids.items() if s.upper() not in ids and s.islower()}
        return ids

    def _for_sherpa(self) -> dict[str, object]:
        ids = self.tokenizer.ids
        metadata = {
            "model_type": "vits",
            "comment": "piper",
            "language": self.recipe.data.language or self._voice() or "unknown",
            "n_speakers": len(self.assets.speakers),
        }
        if self.tokenizer.kind == "espeak":
            return metadata | {"voice": self._voice(), "has_espeak": 1}
        return metadata | {
            "frontend": "characters",
            "add_blank": 1,
            "use_eos_bos": 1,
            "blank_id": ids[PAD],
            "pad_id": ids[PAD],
            "bos_id": ids[START],
            "eos_id": ids[END],
        }
