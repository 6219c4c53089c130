"""Finds the files of a PaddleSpeech model, in a release archive or an experiment folder."""

import functools
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from ...checkpoint import pickles
from ...checkpoint.tree import Tensor
from ...data.corpora.archives import unpack_into_cache
from ...errors import DamageError, InputError, abridge
from ...files import cache_home
from .model_types import model_type_of, read_config

_ARCHIVES = (".tar.gz", ".tgz", ".tar", ".zip")
_WEIGHTS = (".pdparams", ".pdz")
_WEIGHTS_FOLDERS = ("", "checkpoints/", "exp/*/checkpoints/")
# Where its recipes write vocabularies and statistics, below the folder that holds `exp/`.
_DATA_FOLDERS = ("conf", "data", "data/lang_char", "dump", "dump/train")


def is_paddlespeech_model(path: Path) -> bool:
    """Whether `path` is an archive, a file of PaddleSpeech's weights, or a folder with some."""
    if path.is_dir():
        return bool(_weights_in(path))
    return path.name.endswith((*_ARCHIVES, *_WEIGHTS))


class PaddleSpeechSource:
    """A release archive, unpacked or not, an experiment folder, or one file of weights in these.

    Args:
        name: its path. An archive is unpacked into the cache, once.
        relative_to: where a relative path starts.
    """

    revision = None

    def __init__(self, name: str, relative_to: Path = Path()) -> None:
        self.name = name
        path = (relative_to / Path(name).expanduser()).absolute()
        if not path.exists():
            raise InputError(f"{path}: there is no such file. Check the path.")
        self._unpacked = None
        if path.is_file() and path.name.endswith(_ARCHIVES):
            path = self._unpacked = unpack_into_cache(path, cache_home())
        self.weights_file = path if path.is_file() else self._choose_weights(path)
        folder = self.weights_file.parent
        self._experiment = folder.parent if folder.name == "checkpoints" else folder
        is_in_example = self._experiment.parent.name == "exp"
        self._root = self._experiment.parents[1] if is_in_example else self._experiment
        self.config_file, self.config = self._choose_config(self._root.is_relative_to(path))
        self.model_type = model_type_of(self.config)

    def find(self, file: str) -> Path | None:
        """The path of one of the model's files, or None if it has no such file.

        `file` is a path as the YAML gives it, or a pattern such as `*_stats.npy`. The folder in it
        may be one of the machine that trained the model, so the name alone is tried too.
        """
        if not isinstance(file, str):
            raise InputError(f"{self.config_file}: {file!r:.60} is no file name. Write a path.")
        named = Path(os.path.normpath(self._root / file))
        # An archive may come from anybody, so it cannot name this machine's files.
        if os.path.isfile(named) and (not self._unpacked or named.is_relative_to(self._unpacked)):
            return named
        folders = (self._experiment, self._root, *(self._root / name for name in _DATA_FOLDERS))
        matches = (path for folder in folders for path in sorted(folder.glob(Path(file).name)))
        return next((path for path in matches if path.is_file()), None)

    def require(self, file: str) -> Path:
        """The path of a file that the model has to have."""
        if path := self.find(file):
            return path
        raise InputError(
            f"{self.name} has no {file}. Copy the one that the model was trained with into "
            f"{self._experiment}."
        )

    def read_weights(self) -> dict[str, np.ndarray]:
        """The tensors of the network, or of a GAN's generator, under PaddleSpeech's names."""
        state = self._state
        return _arrays(state.get("main_params") or state.get("generator_params") or state)

    def read_auxiliary(self, name: str) -> dict[str, np.ndarray]:
        """The tensors of a network such as the `discriminator`, if the file has them."""
        return _arrays(self._state.get(f"{name}_params", {}))

    @functools.cached_property
    def _state(self) -> dict[str, Any]:
        try:
            return pickles.load(self.weights_file)
        except DamageError as error:
            raise InputError(f"{error}. Copy it again, or name another checkpoint.") from None

    def _choose_weights(self, folder: Path) -> Path:
        """An average of checkpoints if there is one, and else the latest checkpoint."""
        paths = _weights_in(folder)
        if not paths:
            raise InputError(
                f"{self.name} has no .pdparams or .pdz file. Name a PaddleSpeech release with "
                "checkpoints; its static and ONNX releases are not read."
            )
        experiments = sorted({path.parent for path in paths})
        if len(experiments) > 1:
            raise InputError(
                f"{self.name} holds several experiments: {abridge(experiments)}. Name one of them."
            )

        def order(path: Path) -> tuple[bool, list[int]]:
            return path.name.startswith("avg_"), [*map(int, re.findall(r"\d+", path.stem))]

        return max(paths, key=order)

    def _choose_config(self, is_root_named: bool) -> tuple[Path, dict[str, Any]]:
        """`model.yaml` describes a release. Beside it, an example may have other experiments."""
        # An example's conf/ describes many models, and an experiment is named after one of them.
        of_release = (self._root.glob("model.yaml"), self._root.glob("conf/model.yaml"))
        of_experiment = (
            self._experiment.glob("model.yaml"),
            self._experiment.glob("*.yaml"),
            (p for p in self._root.glob("conf/*.yaml") if p.stem == self._experiment.name),
        )
        for paths in (
            *(of_release + of_experiment if is_root_named else of_experiment + of_release),
            self._root.glob("*.yaml"),
            self._root.glob("conf/*.yaml"),
        ):
            configs = {path: read_config(path) for path in sorted(paths)}
            known = [path for path in configs if model_type_of(configs[path])]
            if len(known) == 1:
                return known[0], configs[known[0]]
            if known:
                raise InputError(
                    f"{self.name} has several YAML files: {abridge([p.name for p in known])}. "
                    f"Keep only the one that it was trained with in {self._experiment}."
                )
        raise InputError(
            f"{self.name} has PaddleSpeech's weights, but no YAML file of a model that is "
            f"supported. If it is a U2 Conformer, a FastSpeech2 or a HiFi-GAN, copy the file that "
            f"it was trained with into {self._experiment}."
        )


def _arrays(state: dict[str, Any]) -> dict[str, np.ndarray]:
    values = {name: v.value if isinstance(v, Tensor) else v for name, v in state.items()}
    return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}


def _weights_in(folder: Path) -> list[Path]:
    """An archive may wrap its files in one more folder."""
    inner = [path for path in folder.glob("*") if not path.name.startswith((".", "__MACOSX"))]
    for root in (folder, *(inner if len(inner) == 1 else ())):
        for place in _WEIGHTS_FOLDERS:
            if paths := [path for end in _WEIGHTS for path in root.glob(f"{place}[!.]*{end}")]:
                return sorted(paths)
    return []
