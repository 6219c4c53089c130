"""An adapter that the library PEFT has saved, opened as the model that it makes of its base."""

import functools
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, FiniteFloat, ValidationError

from ...errors import InputError
from .merging import CannotMerge, merge
from .source import CONFIG, Repository, Source, read_json
from .weights import read_tensors

ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_WEIGHTS = "adapter_model.safetensors"
_TORCH_ADAPTER_WEIGHTS = "adapter_model.bin"
# The keys that turn on a variant of LoRA, apart from those that are merged rightly here.
_VARIANT = re.compile(
    r"use_(?!rslora|dora).*|(?!eva_|runtime_).*_config|alora_invocation_tokens|layer_replication"
    r"|lora_bias|target_parameters|trainable_token_indices"
)


class _Settings(BaseModel):
    """The keys of adapter_config.json that decide the merged weights. Tensors tell the ranks."""

    model_config = ConfigDict(defer_build=True)

    peft_type: Literal["LORA"]
    base_model_name_or_path: str | None = None
    revision: str | None = None
    lora_alpha: FiniteFloat = 8
    alpha_pattern: dict[re.Pattern[str], FiniteFloat] | None = None
    use_rslora: bool = False
    # The other ways to begin, such as PiSSA, also change the weights of the base model.
    init_lora_weights: bool | Literal["gaussian", "eva", "orthogonal"] = True

    def scale(self, layer: str, rank: int) -> float:
        """The factor of a layer's update. The first pattern counts that matches its path's end."""
        parts = layer.split(".")
        ends = [".".join(parts[first:]) for first in range(len(parts))]
        patterns = (self.alpha_pattern or {}).items()
        alphas = (alpha for pattern, alpha in patterns if _matches(pattern, ends))
        return next(alphas, self.lora_alpha) / (rank**0.5 if self.use_rslora else rank)


def _matches(pattern: re.Pattern[str], ends: list[str]) -> bool:
    is_anchored = pattern.pattern.startswith("^")
    return any(map(pattern.fullmatch, ends[:1] if is_anchored else ends))


def is_adapter(name: str, revision: str | None = None, relative_to: Path = Path()) -> bool:
    """Whether a folder or a model on the hub holds an adapter."""
    with suppress(InputError):  # Opening it as a whole model tells what is wrong.
        return bool(Repository(name, revision, relative_to).find(ADAPTER_CONFIG))
    return False


class AdapterSource(Source):
    """A LoRA adapter. A file that it lacks, such as the tokenizer's, comes from its `base`."""

    def __init__(self, name: str, revision: str | None = None, relative_to: Path = Path()) -> None:
        self.own_files = Repository(name, revision, relative_to)
        self._settings_file = self.own_files.pin(ADAPTER_CONFIG)
        self.name = name
        self._settings = self._read_settings()
        self.base = self._open_base(relative_to)
        super().__init__(name, revision, relative_to)

    def pin(self, file: str) -> Path:
        self.revision = self.own_files.revision
        return self.require(file)

    def find(self, file: str) -> Path | None:
        return self.own_files.find(file) or self.base.find(file)

    @functools.cached_property
    def tensors(self) -> dict[str, Any]:
        """The adapter's own lazy arrays."""
        path = self.own_files.find(ADAPTER_WEIGHTS) or self.own_files.find(_TORCH_ADAPTER_WEIGHTS)
        if not path:
            raise InputError(
                f"{self.name} has no {ADAPTER_WEIGHTS}. Name a whole adapter, as save_pretrained() "
                "writes it."
            )
        return read_tensors([path])

    def read_weights(self) -> dict[str, Any]:
        try:
            return merge(self.base.read_weights(), self.tensors, self._settings.scale)
        except CannotMerge as error:
            raise InputError(
                f"the adapter {self.name} cannot be merged into {self.base.name}: {error}"
            ) from None

    def _read_settings(self) -> _Settings:
        keys = read_json(self._settings_file)
        unsupported = [key for key, value in keys.items() if value and _VARIANT.fullmatch(key)]
        try:
            settings = _Settings.model_validate(keys)
        except ValidationError as error:
            unsupported.insert(0, str(error.errors()[0]["loc"][0]))
        if unsupported:
            key = unsupported[0]
            raise InputError(
                f"{ADAPTER_CONFIG} of {self.name} has {key}: {keys.get(key)!r:.60}, and only LoRA, "
                "rsLoRA and DoRA on unchanged base weights are merged here. Call "
                "merge_and_unload() and save_pretrained() in PEFT, and name that folder."
            )
        return settings

    def _open_base(self, relative_to: Path) -> Source:
        name = self._settings.base_model_name_or_path
        cure = f"base_model_name_or_path in {self._settings_file}"
        if not name:
            raise InputError(f"the adapter {self.name} names no base model. Set {cure}.")
        starts = (self._settings_file.parent, relative_to, Path())
        start = next((start for start in starts if (start / name / CONFIG).is_file()), Path())
        try:
            return Source(name, self._settings.revision, start)
        except InputError as error:
            raise InputError(
                f"the base model of the adapter {self.name} cannot be opened: {error} That name "
                f"is the {cure}."
            ) from None
