"""PaddleSpeech's checkpoints: `snapshot_iter_N.pdz`, and `N.pdparams` with `.pdopt` and `.json`."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ..errors import DamageError, InputError
from ..terminal import log
from . import pickles
from .folder import TRAINER, Checkpoint, Record, is_weights
from .tree import Tensor

_NAMES = "StructuredToParameterName@@"
_SLOT = re.compile(r"_(?:fp32_master_\d+_)?([a-z]\w*?)_\d+")


def find(folder: Path) -> list[Path]:
    """PaddleSpeech's checkpoints in a folder, oldest first."""
    pattern = re.compile(r"(?:snapshot_iter_)?(\d+)\.pdz|(\d+)\.pdparams")
    matches = ((pattern.fullmatch(path.name), path) for path in folder.glob("*.pd*"))
    numbered = [(int(match[1] or match[2]), path) for match, path in matches if match]
    return [path for _, path in sorted(numbered)]


def read_newest(folder: Path) -> Checkpoint | None:
    """Return the newest readable PaddleSpeech checkpoint in `folder`, or None if it has none."""
    paths = find(folder)
    for path in reversed(paths):
        try:
            checkpoint = read(path)
        except DamageError as error:
            log.warning("skipping a damaged checkpoint: %s.", error)
            continue
        log.info("Found PaddleSpeech's %s; its files stay as they are.", path)
        return checkpoint
    if paths:
        raise InputError(
            f"every checkpoint in {folder} is damaged. Nothing was deleted. Put one back from a "
            "copy, or start afresh in another folder."
        )
    return None


def read(path: Path) -> Checkpoint:
    """One `.pdz` or `.pdparams` file, with the optimizer's state keyed by parameter path."""
    try:
        if path.suffix == ".pdparams":
            state, metrics = _read_parts(path)
        else:
            state = pickles.load(path)
            metrics = {}
        record = Record(int(state["iteration"]), int(state.get("epoch", 0)), metrics)
        parameters = _parameter_paths(state)
        for key in [key for key in state if key.endswith("_optimizer")]:
            state[key] = dict(_by_path(state[key], parameters))
        return Checkpoint.of(record, state)
    except DamageError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
        raise DamageError(f"{path} is not a whole PaddleSpeech checkpoint ({error!r})") from None


def _parameter_paths(state: dict[str, Any]) -> dict[str, str]:
    """Map Paddle's name for each parameter to a path such as `main/fc1.weight`."""
    paths = {}
    for key in filter(is_weights, state):
        # The order is reversed so that tied weights get their first name.
        for name, tensor in reversed(state[key].items()):
            if isinstance(tensor, Tensor):
                paths[tensor.name] = f"{key.removesuffix('_params')}/{name}"
    return paths


def _read_parts(path: Path) -> tuple[dict[str, Any], dict[str, float]]:
    info = json.loads(path.with_suffix(".json").read_bytes())
    state = {"iteration": info["step"], "epoch": info["epoch"]}
    for key, suffix in (("main_params", ".pdparams"), ("main_optimizer", ".pdopt")):
        values = pickles.load(path.with_suffix(suffix))
        names = values.pop(_NAMES, {})
        state[key] = {
            name: Tensor(names.get(name, name), value) if isinstance(value, np.ndarray) else value
            for name, value in values.items()
        }
    return state, {"val_loss": float(info["val_loss"])} if "val_loss" in info else {}


def _by_path(state: dict[str, Any], parameters: dict[str, str]) -> Iterator[tuple[str, Any]]:
    """`linear_0.w_0_moment1_0` becomes `main/fc1.weight/moment1`."""
    for key, value in state.items():
        if key == "master_weights":
            value = {f"{parameters[name]}/master": tensor for name, tensor in value.items()}
        cuts = [at for at, letter in enumerate(key) if letter == "_" and key[:at] in parameters]
        if cuts and (slot := _SLOT.fullmatch(key, cuts[-1])):
            key = f"{parameters[key[: cuts[-1]]]}/{slot[1]}"
        yield key, value


def dump_checkpoint(checkpoint: Checkpoint, file: BinaryIO) -> None:
    """Write a `.pdz`, with the optimizer's state under Paddle's own names again."""
    state = checkpoint.state()
    state.pop(TRAINER, None)
    for key in [key for key in state if key.endswith("_optimizer")]:
        optimizer = state[key] = {
            value.name if isinstance(value, Tensor) else name: value
            for name, value in state[key].items()
        }
        if masters := optimizer.get("master_weights"):
            optimizer["master_weights"] = {
                tensor.name.rpartition("_fp32_master")[0]: tensor for tensor in masters.values()
            }
    record = checkpoint.record
    pickles.dump({"epoch": record.epoch, "iteration": record.iteration} | state, file)
