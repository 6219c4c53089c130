"""Tells from a PaddleSpeech YAML file which model it describes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from ...config.document import flatten
from ...errors import InputError
from ...files import read_lines

U2 = "PaddleSpeech U2 Conformer"
FASTSPEECH2 = "PaddleSpeech FastSpeech2"
HIFIGAN = "PaddleSpeech HiFi-GAN"

_MOST_VALUES = 1_000_000
_DEEPEST = 50

# Its files do not name their model, so a key that only this model has does. The first match counts.
_MODELS_BY_KEY = {
    "model_conf.asr_weight": "U2 for speech translation",
    "rnn_layer_size": "DeepSpeech2",
    "wav2vec2_params_path": "wav2vec2",
    "hubert_params_path": "HuBERT",
    "wavlm_params_path": "WavLM",
    "model.fastspeech2_params.adim": "DiffSinger",
    "model.generator_params.adim": "JETS",
    "model.generator_params.text_encoder_blocks": "VITS",
    "model.pitch_predictor_layers": "FastSpeech2",
    "model.duration_predictor_hidden_size": "SpeedySpeech",
    "model.econv_layers": "Tacotron 2",
    "model.dprenet_layers": "Transformer TTS",
    "model.enc_attention_dim": "ERNIE-SAT",
    "model.rnn_dims": "WaveRNN",
    "generator_params.use_istft": "iSTFTNet",
    "generator_params.resblock_kernel_sizes": "HiFi-GAN",
    "generator_params.aux_context_window": "Parallel WaveGAN",
    "generator_params.noise_upsample_scales": "StyleMelGAN",
    "generator_params.stack_kernel_size": "MelGAN",
    "model.lin_neurons": "ECAPA-TDNN",
}


def read_config(path: Path) -> dict[str, Any]:
    """The values in a YAML file, read as PaddleSpeech reads them: a key may be repeated."""
    try:
        values = yaml.safe_load("".join(read_lines(path)))
    except (yaml.YAMLError, RecursionError) as error:
        problem = " ".join(str(error).split())[:200]
        raise InputError(f"{path} is not plain YAML ({problem}). Repair or replace it.") from None
    if not _is_small(values):
        raise InputError(
            f"{path} has more than {_MOST_VALUES:,} values with its aliases written out, or is "
            f"nested more than {_DEEPEST} deep. Repair or replace it."
        )
    return values if isinstance(values, dict) else {}


def _is_small(values: Any) -> bool:
    """With aliases, a few lines can stand for endless values."""
    level = [values]
    count = 0
    for _ in range(_DEEPEST):
        nested = [value for value in level if isinstance(value, dict | list)]
        count += sum(map(len, nested))
        if count > _MOST_VALUES:
            return False
        level = []
        for value in nested:
            level += value.values() if isinstance(value, dict) else value
    return not level


def model_type_of(config: Mapping[str, Any]) -> str | None:
    """Such as `PaddleSpeech FastSpeech2`, or None if `config` describes no model that we know."""
    keys = {key for key, value in flatten(config) if value}
    name = next((name for key, name in _MODELS_BY_KEY.items() if key in keys), None)
    if not name and "encoder_conf" in config:
        name = f"U2 {str(config.get('encoder', 'transformer')).capitalize()}"
    return name and f"PaddleSpeech {name}"


def file_type_of(config: Mapping[str, Any]) -> str | None:
    """As `model_type_of`, also for U2's files of decoding and preprocessing. None for a recipe."""
    if config.keys() & {"extends", "task", "data"}:
        return None
    return model_type_of(config) or (U2 if config.keys() & {"decoding_method", "process"} else None)
