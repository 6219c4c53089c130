"""Finds a Piper voice and its JSON file, on this machine or on Hugging Face."""

import functools
import re
from pathlib import Path

import numpy as np

from ...errors import InputError
from ..hub.source import Source
from .checkpoint_file import DISCRIMINATOR, read_checkpoint
from .config import read_config
from .contents import Contents
from .onnx_file import read_onnx

PIPER = "piper"
REPOSITORY = "rhasspy/piper-voices"
_VOICE_NAME = re.compile(r"(([a-z]{2,3})_[A-Z]{2})-(\w+)-(x_low|low|medium|high)")
_ONNX = ".onnx"
_CHECKPOINT = ".ckpt"
_LOG_DEPTH = 4  # from a checkpoint up through lightning_logs/version_N/checkpoints/


def is_piper_voice(name: str, relative_to: Path = Path()) -> bool:
    """Whether `name` is an .onnx or .ckpt file, a folder with one voice, or a voice on the hub."""
    path = relative_to / Path(name).expanduser()
    if path.is_dir():
        return len(_voices_in(path)) == 1
    return path.suffix in (_ONNX, _CHECKPOINT) or bool(_VOICE_NAME.fullmatch(name))


class PiperSource:
    """A voice of Piper.

    Args:
        name: what `is_piper_voice` accepts, such as `en_US-ljspeech-medium`.
        revision: a branch, a tag or a commit on the hub. None stands for the main branch.
        relative_to: where a relative path starts.
    """

    model_type = PIPER

    def __init__(self, name: str, revision: str | None = None, relative_to: Path = Path()) -> None:
        self.name = name
        self.revision = None
        path = relative_to / Path(name).expanduser()
        if not path.is_dir() and (match := _VOICE_NAME.fullmatch(name)):
            locale, language, speaker, quality = match.groups()
            file = f"{language}/{locale}/{speaker}/{quality}/{name}{_ONNX}"
            hub = _Released(REPOSITORY, revision, relative_to, f"{file}.json")
            self.config_file = hub.require(f"{file}.json")
            path = hub.require(file)
            self.revision = hub.revision
        elif is_piper_voice(name, relative_to) and path.exists():
            path = _voices_in(path)[0] if path.is_dir() else path
            self.config_file = _config_for(path)
        else:
            raise InputError(
                f"{path}: there is no such voice. Name an .onnx or .ckpt file of Piper, or a voice "
                f"of {REPOSITORY} such as en_US-ljspeech-medium."
            )
        self.weights_file = path
        self.config = read_config(self.config_file)

    @functools.cached_property
    def contents(self) -> Contents:
        is_checkpoint = self.weights_file.suffix == _CHECKPOINT
        return (read_checkpoint if is_checkpoint else read_onnx)(self.weights_file)

    def read_weights(self) -> dict[str, np.ndarray]:
        """The generator's tensors."""
        return self.contents.weights

    def read_auxiliary(self, name: str) -> dict[str, np.ndarray] | None:
        """The discriminators' tensors, which only a checkpoint has."""
        if self.weights_file.suffix != _CHECKPOINT or name != "discriminator":
            return None
        return read_checkpoint(self.weights_file, DISCRIMINATOR).weights or None


class _Released(Source):
    extra = PIPER

    def require(self, file: str) -> Path:
        if path := self.find(file):
            return path
        raise InputError(f"{self.name} has no {file}. Its VOICES.md lists the voices' names.")


def _voices_in(folder: Path) -> list[Path]:
    return [path.with_suffix("") for path in folder.glob(f"*{_ONNX}.json")]


def _config_for(path: Path) -> Path:
    own = path.with_name(f"{path.name}.json")
    candidates = [own]
    if path.suffix == _CHECKPOINT:
        candidates += [folder / "config.json" for folder in path.absolute().parents[:_LOG_DEPTH]]
    if found := next(filter(Path.is_file, candidates), None):
        return found
    raise InputError(f"{path} needs the voice's JSON file, with its phonemes. Copy that to {own}.")
