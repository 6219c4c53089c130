"""What a run takes from PaddleSpeech's U2, beside its weights: keys, tokens and statistics."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import sentencepiece

from ...audio.statistics import Statistics
from ...config.document import unflatten
from ...data.frontends.base import STATISTICS
from ...errors import InputError
from ...files import read_lines
from ...pretrained.paddlespeech.model_types import U2, read_config
from ...pretrained.paddlespeech.source import PaddleSpeechSource
from ...pretrained.paddlespeech.u2_yaml import YamlConversion, steps_of
from ...pretrained.settings import PaddleSpeechFormat
from ...tokenizers.table import TOKENS, write_table
from .tokenizer import PIECES, UNITS, word_symbol

_KNOWN_STEPS = {"fbank_kaldi", "cmvn_json", "time_warp", "freq_mask", "time_mask"}
_SMALLEST_DEVIATION = 1e-20  # as in PaddleSpeech


class U2Format(PaddleSpeechFormat):
    def recipe_keys(self, source: PaddleSpeechSource) -> dict[str, Any]:
        conversion = YamlConversion(source.config_file, source.config, _preprocessing(source))
        return unflatten(conversion.model_keys())

    def read_files(self, source: PaddleSpeechSource) -> dict[str, bytes]:
        data = self.recipe_keys(source)["data"]
        symbols = _vocabulary(source)
        files = {
            UNITS: data["tokens"].encode(),
            TOKENS: write_table(
                map(word_symbol, symbols) if data["tokens"] == "words" else symbols
            ),
            STATISTICS: _statistics(source, data["mel_bins"]).to_bytes(),
        }
        if data["tokens"] == "sentencepiece":
            files[PIECES] = _pieces(
                source.require(f"{source.config.get('spm_model_prefix')}.model")
            )
        return files

    def translate(self, path: Path, config: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
        root = path.parents[1] if path.parent.name == "conf" else path.parent
        if "process" in config:
            conversion = YamlConversion(path, {}, config)
            keys = conversion.feature_keys() | conversion.augmentation_keys()
        elif "decoding_method" in config:
            conversion = YamlConversion(path, config, {})
            keys = conversion.decoding_keys("")
        else:
            steps = config.get("preprocess_config") or {}
            if isinstance(steps, str):
                steps = read_config(root / steps) if (root / steps).is_file() else {}
            conversion = YamlConversion(path, config, steps)
            keys = conversion.model_keys() | conversion.augmentation_keys()
            keys |= conversion.training_keys(root) | conversion.decoding_keys("decode.")
        return keys, conversion.left_over(keys)


U2_FORMAT = U2Format(U2)


def _preprocessing(source: PaddleSpeechSource) -> dict[str, Any]:
    named = source.config.get("preprocess_config") or "conf/preprocess.yaml"
    return named if isinstance(named, dict) else read_config(source.require(named))


def _vocabulary(source: PaddleSpeechSource) -> list[str]:
    """A line may have the id after the token. PaddleSpeech adds the two tokens that it needs."""
    named = source.config.get("vocab_filepath") or "vocab.txt"
    if isinstance(named, list):  # A release's model.yaml may hold the table itself.
        return list(map(str, named))
    symbols = [line.rstrip("\r\n").split(" ")[0] for line in read_lines(source.require(named))]
    return [
        *(() if "<blank>" in symbols else ["<blank>"]),
        *symbols,
        *(() if "<eos>" in symbols else ["<eos>"]),
    ]


def _pieces(path: Path) -> bytes:
    try:
        return sentencepiece.SentencePieceProcessor(str(path)).serialized_model_proto()
    except (RuntimeError, OSError):
        raise InputError(f"{path} is not a SentencePiece model. Copy it again.") from None


def _statistics(source: PaddleSpeechSource, mel_bins: int) -> Statistics:
    """PaddleSpeech may normalise when it reads the features, inside the model, or both."""
    mean = np.zeros(mel_bins)
    deviation = np.ones(mel_bins)
    steps = steps_of(_preprocessing(source))
    if unknown := sorted(steps.keys() - _KNOWN_STEPS):
        raise InputError(
            f"{source.name} prepares its features with {', '.join(unknown)}, which is not "
            "supported. If that only augments training, remove it from the model's preprocess.yaml."
        )
    if step := steps.get("cmvn_json"):
        measured = _read_sums(source, step.get("cmvn_path", "mean_std.json"), mel_bins)
        mean = measured.mean if step.get("norm_means", True) else mean
        deviation = measured.deviation if step.get("norm_vars", True) else deviation
    if source.config.get("cmvn_file"):
        weights = source.read_weights()
        if "encoder.global_cmvn.mean" in weights:
            mean = mean + deviation * weights["encoder.global_cmvn.mean"]
            deviation = deviation / weights["encoder.global_cmvn.istd"]
        else:
            measured = _read_sums(source, source.config["cmvn_file"], mel_bins)
            mean = mean + deviation * measured.mean
            deviation = deviation * measured.deviation
    return Statistics(mean.astype(np.float32), deviation.astype(np.float32))


def _read_sums(source: PaddleSpeechSource, named: str | dict[str, Any], bins: int) -> Statistics:
    """`named` is the path of `mean_std.json`, or its content."""
    path = source.config_file if isinstance(named, dict) else source.require(named)
    try:
        sums = named if isinstance(named, dict) else json.loads(path.read_bytes())
        mean, squares = (
            np.array(sums[key], float).reshape(bins) / sums["frame_num"]
            for key in ("mean_stat", "var_stat")
        )
    except (ValueError, LookupError, TypeError):
        raise InputError(
            f"{path} does not have mean_stat, var_stat and frame_num for {bins} mel bins. Copy "
            "the file that the model was trained with."
        ) from None
    deviation = np.sqrt(np.maximum(squares - mean**2, _SMALLEST_DEVIATION**2))
    return Statistics(mean, deviation)
