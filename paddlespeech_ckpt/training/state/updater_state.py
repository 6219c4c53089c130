"""An updater's `state_dict` in the portable form that checkpoints hold, and back."""

import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np
import paddle

from ...checkpoint import folder, paddlespeech
from ...checkpoint.folder import Checkpoint, Record
from ...checkpoint.tree import Tensor, transform
from ...files import replacing
from ..optimizers.state import SlotNames

T = TypeVar("T")
Method = TypeVar("Method", bound=Callable[..., Any])

_OWN_FILES = "updater"  # the folder in a checkpoint for what a user's `save` writes

_built_in_methods: list[Callable[..., Any]] = []


class Updater(Protocol):
    """What is needed of an updater."""

    state: Any

    def state_dict(self) -> dict[str, Any]: ...

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None: ...

    def save(self, path: Path) -> None: ...

    def load(self, path: Path) -> None: ...


def parts_of(updater: Updater, kind: type[T], table: str = "") -> dict[str, T]:
    """The entries of the updater's dict `table`, then its other attributes of type `kind`."""
    parts = dict(getattr(updater, table, {}))
    for name, value in vars(updater).items():
        if isinstance(value, kind) and not any(value is part for part in parts.values()):
            parts[f"self.{name}"] = value
    return parts


def models_of(updater: Updater) -> dict[str, Any]:
    return parts_of(updater, paddle.nn.Layer, "models")


def optimizers_of(updater: Updater) -> dict[str, Any]:
    return parts_of(updater, paddle.optimizer.Optimizer, "optimizers")


def slot_names(updater: Updater) -> SlotNames:
    return SlotNames(models_of(updater), optimizers_of(updater))


def built_in(method: Method) -> Method:
    """Mark an updater's `save`, `load` or `set_state_dict` as one of this package's own."""
    _built_in_methods.append(method)
    return method


def _is_built_in(bound_method: Callable[..., Any]) -> bool:
    return getattr(bound_method, "__func__", None) in _built_in_methods


def mark_tensors(state: Any) -> Any:
    """Wrap each Paddle tensor in `state` in the checkpoint format's `Tensor`."""
    return transform(state, lambda v: Tensor(v.name, v) if isinstance(v, paddle.Tensor) else v)


def as_tensors(state: Any) -> Any:
    """Turn each stored `Tensor` in `state` into a Paddle tensor."""

    def convert(value: Any) -> Any:
        return paddle.to_tensor(np.asarray(value.value)) if isinstance(value, Tensor) else value

    return transform(state, convert)


def as_arrays(state: Any) -> Any:
    """Turn each stored `Tensor` in `state` into what it holds: an array, maybe lazy or shared."""
    return transform(state, lambda v: v.value if isinstance(v, Tensor) else v)


def export(updater: Updater) -> dict[str, Any]:
    """The updater's state in portable form. Its tensors are the live ones, not copies."""
    return portable(updater, updater.state_dict())


def portable(updater: Updater, state: dict[str, Any]) -> dict[str, Any]:
    """A part of the updater's state, in the form of `export`."""
    return mark_tensors(slot_names(updater).to_paths(state))


def restore(updater: Updater, state: Mapping[str, Any]) -> None:
    own = {key: value for key, value in state.items() if key != folder.TRAINER}
    # A user's method expects tensors. The built-in ones take arrays, which avoids a copy.
    values = as_arrays(own) if _is_built_in(updater.set_state_dict) else as_tensors(own)
    updater.set_state_dict(slot_names(updater).to_names(values))


def save_pdz(updater: Updater, path: Path) -> None:
    record = Record(updater.state.iteration, updater.state.epoch)
    checkpoint = Checkpoint.of(record, mark_tensors(updater.state_dict()))
    checkpoint.arrays = {
        name: value.numpy() if isinstance(value, paddle.Tensor) else value
        for name, value in checkpoint.arrays.items()
    }
    with replacing(path) as file:
        paddlespeech.dump_checkpoint(checkpoint, file)


def load_file(updater: Updater, path: Path) -> None:
    """Restore the updater from a checkpoint's folder, or from a file of PaddleSpeech."""
    checkpoint = folder.read(path) if path.is_dir() else paddlespeech.read(path)
    restore(updater, checkpoint.state())


def save_own_files(updater: Updater) -> dict[str, bytes]:
    """What an overridden `save` writes, to be stored in the checkpoint."""
    if _is_built_in(updater.save):
        return {}
    with tempfile.TemporaryDirectory() as scratch:
        own = Path(scratch, _OWN_FILES)
        own.mkdir()
        updater.save(own / "updater.pdz")
        written = [path for path in own.rglob("*") if path.is_file()]
        return {path.relative_to(scratch).as_posix(): path.read_bytes() for path in written}


def load_own_files(updater: Updater, files: Mapping[str, bytes]) -> None:
    """Pass the files that `save_own_files` returned to an overridden `load`."""
    own = {name: content for name, content in files.items() if name.startswith(f"{_OWN_FILES}/")}
    if _is_built_in(updater.load):
        return
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, _OWN_FILES, "updater.pdz")
        for name, content in own.items():
            Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, name).write_bytes(content)
        if not own:  # only `load` is overridden: it gets what the standard `save` writes
            save_pdz(updater, path)
        updater.load(path)
