"""What PaddleSpeech's voices and vocoders have in common: features, statistics and tables."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...audio.statistics import Statistics
from ...config.document import flatten
from ...errors import InputError
from ...files import read_lines
from .source import PaddleSpeechSource

# Our key under `data:` -> its key.
_MEL_KEYS = {
    "sample_rate": "fs",
    "n_fft": "n_fft",
    "hop_length": "n_shift",
    "mel_bins": "n_mels",
}


def mel_keys(source: PaddleSpeechSource) -> dict[str, Any]:
    """The keys under `data:` for the log mel spectrogram of this model."""
    config = source.config
    require_values(source, {"window": "hann"})
    if missing := [key for key in _MEL_KEYS.values() if key not in config]:
        raise InputError(
            f"{source.config_file} has no {', '.join(missing)}. Use the whole file that the model "
            "was trained with."
        )
    return {ours: config[theirs] for ours, theirs in _MEL_KEYS.items()} | {
        "mel_style": "paddlespeech",
        "win_length": config.get("win_length"),
        "fmin": config.get("fmin") or 0,
        "fmax": config.get("fmax"),
    }


def translate(
    source: PaddleSpeechSource, prefix: str, keys: Mapping[str, tuple[str, Any]]
) -> dict[str, Any]:
    """Our keys' values. `keys` maps each to its key after `prefix`, and to its default there."""
    given = dict(flatten(source.config))
    return {ours: given.get(prefix + theirs, default) for ours, (theirs, default) in keys.items()}


def require_values(source: PaddleSpeechSource, values: Mapping[str, Any]) -> None:
    """Refuse a model whose YAML file gives one of these dotted keys another value."""
    given = dict(flatten(source.config))
    for key, value in values.items():
        if given.get(key, value) != value:
            raise InputError(
                f"{source.config_file}: a {source.model_type} with '{key}: {given[key]}' is not "
                f"supported, only one with {'no such key' if value is None else value}."
            )


def read_statistics(path: Path, size: int) -> Statistics:
    """A `*_stats.npy` file, which has a row of means and a row of deviations."""
    try:
        mean, deviation = np.load(path).astype(np.float32).reshape(2, size)
        is_sound = np.isfinite([mean, deviation]).all() and (deviation > 0).all()
    except (OSError, ValueError, EOFError, AttributeError):
        is_sound = False
    if not is_sound:
        raise InputError(
            f"{path} does not have {size} means and {size} deviations above zero. Copy the file "
            "that the model was trained with."
        )
    return Statistics(mean, deviation)


def read_id_map(path: Path) -> list[str]:
    """The names in a file of `name id` lines, in the order of their ids."""
    names = {}
    for number, line in enumerate(read_lines(path), 1):
        if match := re.fullmatch(r"(\S.*?)\s+([0-9]{1,9})", line.strip()):
            names[int(match[2])] = match[1]
        elif line.strip():
            raise InputError(f"{path}:{number}: write a name and its id, such as 'a1 2'.")
    if not names or sorted(names) != list(range(len(names))):
        raise InputError(f"{path}: the ids have to count up from 0. Copy the whole file again.")
    return [names[number] for number in range(len(names))]


def rename(name: str, rules: Mapping[str, str]) -> str:
    """Apply each regular expression of `rules` in turn to a tensor's name."""
    for pattern, replacement in rules.items():
        name = re.sub(pattern, replacement, name)
    return name
