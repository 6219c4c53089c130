"""One checkpoint as one folder: written whole or not at all, and verified when read.

A model bundle is such a folder too, with weights and no other training state.
"""

import json
import math
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, fields
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, BinaryIO

import xxhash

from ..errors import DamageError, InputError
from ..fault_points import Point, reach
from ..files import (
    checksum,
    clear_leftovers,
    fsync,
    move_into_place,
    partial_folder,
    partial_path,
    real_path,
    unused_path,
)
from . import foreign_files, tensor_file, tree
from .frozen import FrozenWeights
from .lazy_array import Array
from .live import noticing_removal
from .open_file import OpenFile

FORMAT_VERSION = 2  # Version 2 adds frozen weights. A folder without them is still version 1.
MANIFEST = "manifest.json"
WEIGHTS = "weights.safetensors"
OTHER_TENSORS = "state.safetensors"
PDZ = "snapshot.pdz"
TRAINER = "trainer"  # The state key for everything that the updater does not own.


def _now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")


@dataclass(frozen=True)
class Record:
    """A checkpoint's step and epoch, and the metrics that were measured at exactly that step."""

    iteration: int
    epoch: int
    metrics: dict[str, float] = field(default_factory=dict)
    time: str = field(default_factory=_now)
    # The newest earlier checkpoint whose weights went on to give a normal loss. 0 if there is none.
    last_healthy: int = 0
    is_suspect: bool = False  # It was saved during skipped steps or a loss explosion.

    @property
    def name(self) -> str:
        return f"step_{self.iteration:08d}"

    def to_json(self) -> dict[str, Any]:
        metrics = {name: value for name, value in self.metrics.items() if math.isfinite(value)}
        return asdict(self) | {"metrics": metrics}


@dataclass
class Checkpoint:
    record: Record
    skeleton: dict[str, Any]  # the state, as `tree.split` gives it
    arrays: dict[str, Any]  # Those that `read` gives are lazy.
    files: dict[str, bytes] = field(default_factory=dict)
    frozen: FrozenWeights | None = None  # When it is written, these are not among the `arrays`.

    @classmethod
    def of(cls, record: Record, state: Any, files: Mapping[str, bytes] = {}) -> "Checkpoint":
        return cls(record, *tree.split(state), dict(files))

    def state(self) -> dict[str, Any]:
        frozen = self.frozen.arrays if self.frozen else {}
        return tree.join(self.skeleton, {**frozen, **self.arrays})

    def weights(self) -> dict[str, dict[str, Any]]:
        """Each model's weights under `NAME_params`, from the moving average if there is one."""
        return self._weights_in(self._moving_average() or self.skeleton)

    def trained_weights(self) -> dict[str, dict[str, Any]]:
        """Each model's weights under `NAME_params`, as the optimizer left them."""
        return self._weights_in(self.skeleton)

    def _weights_in(self, source: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
        return tree.join({key: source[key] for key in source if is_weights(key)}, self.arrays)

    def _moving_average(self) -> dict[str, Any] | None:
        """The state of the first `EMA` extension, whatever name it was given.

        A checkpoint does not record an extension's class, so an `EMA` is recognised by its state.
        It stores only weights, and each tensor has the same Paddle name as the original. A plain
        copy of the weights would have new names.
        """
        extensions = self.skeleton.get(TRAINER, {}).get("extensions", {})
        default = extensions.get("EMA")
        if isinstance(default, dict) and any(map(is_weights, default)):
            return default
        for state in extensions.values():
            if not isinstance(state, dict) or not state:
                continue
            if all(self._has_same_tensor_names(key, weights) for key, weights in state.items()):
                return state
        return None

    def _has_same_tensor_names(self, key: str, weights: Any) -> bool:
        names = _tensor_names(weights) if is_weights(key) else None
        return bool(names) and names == _tensor_names(self.skeleton.get(key, weights))

    def models(self) -> list[dict[str, Any]]:
        """Return each model's trained arrays by path. The first is the main model."""
        models = [tensors for key, tensors in self.state().items() if is_weights(key)]
        return [{name: tensor.value for name, tensor in tensors.items()} for tensors in models]


def _tensor_names(weights: Any) -> dict[str, str]:
    """From a skeleton of weights, the framework's name for each tensor."""
    nodes = weights.items() if isinstance(weights, dict) else ()
    return {key: n["name"] for key, n in nodes if isinstance(n, dict) and "$tensor" in n}


def is_weights(key: str) -> bool:
    return key.endswith("_params")


def is_checkpoint(path: Path) -> bool:
    """Whether a folder is a checkpoint or a bundle, even a damaged one."""
    return (path / MANIFEST).exists() or (path / WEIGHTS).exists()


def write(
    destination: Path, checkpoint: Checkpoint, pdz: Callable[[BinaryIO], None] | None = None
) -> None:
    """Write a hidden folder, force it onto the disk, then give it its name.

    A link is followed, and a user's files in an earlier folder of that name are kept.
    """
    frozen_entry = checkpoint.frozen.store_in(destination.parent) if checkpoint.frozen else None
    is_link = destination.is_symlink()
    destination = real_path(destination)
    if is_link:  # A later start does not look for leftovers at the link's target.
        clear_leftovers(destination.parent)
    finish_replacing(destination)
    with partial_folder(destination) as partial:
        _write_tensors(partial, checkpoint.arrays, destination)
        for name, content in checkpoint.files.items():
            (partial / name).parent.mkdir(parents=True, exist_ok=True)
            (partial / name).write_bytes(content)
        if pdz:
            with (partial / PDZ).open("wb") as file:
                pdz(file)
        reach(Point.WRITE_MANIFEST, folder=destination.name)
        _write_manifest(partial, checkpoint, frozen_entry)
        for path in (*partial.rglob("*"), partial):
            fsync(path)
        reach(Point.RENAME_FOLDER, folder=destination.name)
        _swap_in(partial, destination)


def _write_tensors(folder: Path, arrays: Mapping[str, Array], destination: Path) -> None:
    groups: dict[str, dict[str, Array]] = {WEIGHTS: {}}
    for path, array in arrays.items():
        name = WEIGHTS if any(map(is_weights, path.split("/"))) else OTHER_TENSORS
        groups.setdefault(name, {})[path] = array
    for name, group in groups.items():
        reach(Point.WRITE_TENSORS, folder=destination.name, file=name)
        tensor_file.write(folder / name, group)


def _write_manifest(folder: Path, checkpoint: Checkpoint, frozen: dict[str, Any] | None) -> None:
    files = {
        path.relative_to(folder).as_posix(): {"size": path.stat().st_size, "xxh3": checksum(path)}
        for path in sorted(folder.rglob("*"))
        if path.is_file()
    }
    manifest = {
        "format_version": 2 if frozen else 1,
        **checkpoint.record.to_json(),
        "files": files,
        **({"frozen": frozen} if frozen else {}),
        "state": checkpoint.skeleton,
    }
    text = json.dumps(manifest | {"xxh3": _manifest_checksum(manifest)}, indent=1)
    (folder / MANIFEST).write_text(text, encoding="ascii")


def _manifest_checksum(manifest: Mapping[str, Any]) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(manifest).encode())


def replaced_path(destination: Path) -> Path:
    """Return the temporary name of an old folder while a new one replaces it."""
    return destination.with_name(f".replaced-{destination.name}")


def _swap_in(partial: Path, destination: Path) -> None:
    # A folder cannot be renamed over another, and the old one must outlive a crash in between.
    if destination.exists() and partial.parent != destination:
        destination.rename(replaced_path(destination))
    try:
        move_into_place(partial, destination, last=MANIFEST)
        fsync(destination.parent)
    finally:
        finish_replacing(destination)


def finish_replacing(destination: Path) -> None:
    """Remove the folder that `destination` has replaced, or put it back if none took its place."""
    replaced = replaced_path(destination)
    if not os.path.lexists(replaced):
        return
    if not destination.exists():
        replaced.rename(destination)
        return
    if replaced.is_symlink() or not replaced.is_dir():
        replaced.rename(unused_path(destination.with_name(f"{destination.name}.bak")))
    else:
        try:
            ours = own_files(replaced)
        except DamageError:
            ours = own_files(destination) if is_checkpoint(replaced) else set()
        foreign_files.move_out(replaced, ours, destination)
        discard(replaced)


def own_files(folder: Path) -> set[str]:
    """The relative paths of the files that we wrote in a folder."""
    return {MANIFEST, *read_manifest(folder)["files"]}


def discard(folder: Path) -> None:
    """Remove a folder. It is hidden first, so a crash cannot leave a partial checkpoint."""
    hidden = folder.rename(partial_path(folder))
    reach(Point.DELETE_FOLDER, folder=folder.name)
    # A file that cannot be deleted now, such as one open on NFS, is deleted at the next start.
    shutil.rmtree(hidden, ignore_errors=True)


@contextmanager
def _reading(path: Path | str) -> Iterator[None]:
    """Turn read errors into DamageError, which allows a fallback to an older checkpoint.

    A permission error is not damage, so it becomes an InputError.
    """
    try:
        yield
    except InputError:
        raise
    except PermissionError:
        raise InputError(f"{path}: permission denied. Give yourself read access.") from None
    except FileNotFoundError:
        raise DamageError(f"{path} is missing") from None
    except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
        raise DamageError(f"{path} cannot be read ({error})") from None


@noticing_removal
def read_manifest(folder: Path) -> dict[str, Any]:
    """Return a folder's manifest after checking its format version and its checksum."""
    with _reading(folder / MANIFEST):
        return parse_manifest((folder / MANIFEST).read_bytes(), str(folder))


def parse_manifest(content: bytes, folder: str) -> dict[str, Any]:
    """Like `read_manifest`, for the `content` of a manifest. Errors name `folder`."""
    path = f"{folder}/{MANIFEST}"
    with _reading(path):
        manifest = json.loads(content)
        if manifest["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{folder} has format version {manifest['format_version']}, and this release "
                f"reads up to {FORMAT_VERSION}. Upgrade paddlespeech-ckpt. Nothing was changed."
            )
        if manifest.pop("xxh3") != _manifest_checksum(manifest):
            raise DamageError(f"{path} does not match its checksum")
        names = [*manifest["files"], manifest.get("frozen", {}).get("name", "")]
        if any(os.path.isabs(name) or ".." in name.split("/") for name in names):
            raise DamageError(f"{path} names a file outside its folder")
        return manifest


def record_of(manifest: Mapping[str, Any]) -> Record:
    """The record in a manifest. Fields that an older release did not write get their defaults."""
    return Record(**{f.name: manifest[f.name] for f in fields(Record) if f.name in manifest})


def check_file(path: Path, expected: Mapping[str, Any]) -> OpenFile:
    """Open a file. Raises `DamageError` unless it fits its entry in a manifest."""
    file = OpenFile(path)
    if file.size != expected["size"]:
        raise DamageError(f"{path} has {file.size} bytes instead of {expected['size']}")
    if file.checksum() != expected["xxh3"]:
        raise DamageError(f"{path} does not match its checksum")
    return file


def is_sound(path: Path, expected: Mapping[str, Any]) -> bool:
    """Whether a file is there, and fits its entry in a manifest."""
    try:
        with _reading(path):
            check_file(path, expected)
    except DamageError:
        return False
    return True


def _files_to_read(
    folder: Path, manifest: Mapping[str, Any], weights_only: bool
) -> list[tuple[str, Path, Any]]:
    """Each file's role, its path, and its entry in the manifest."""
    unneeded = (PDZ, OTHER_TENSORS) if weights_only else ()
    names = sorted(name for name in manifest["files"] if name not in unneeded)
    files = [(name, folder / name, manifest["files"][name]) for name in names]
    if frozen := manifest.get("frozen"):
        files.append((WEIGHTS, folder.absolute().parent / frozen["name"], frozen))
    return files


@noticing_removal
def verify(folder: Path, weights_only: bool = False) -> dict[str, Any]:
    """Check a folder's files against their checksums, and return its manifest. See `read`."""
    manifest = read_manifest(folder)
    for _, path, expected in _files_to_read(folder, manifest, weights_only):
        with _reading(path):
            check_file(path, expected)
    return manifest


@noticing_removal
def read(folder: Path, weights_only: bool = False) -> Checkpoint:
    """Verify and open a folder. Its arrays are read when they are used, even if it is pruned.

    With `weights_only`, the optimizer's files are not looked at, so they may be damaged. Ask the
    result for `weights()` then, and not for `state()`.
    """
    manifest = read_manifest(folder)
    checkpoint = Checkpoint(record_of(manifest), manifest["state"], {})
    for name, path, expected in _files_to_read(folder, manifest, weights_only):
        with _reading(path):
            file = check_file(path, expected)
            if name in (WEIGHTS, OTHER_TENSORS):
                checkpoint.arrays |= tensor_file.arrays_in(file)
            elif name != PDZ:
                checkpoint.files[name] = file.read(0, file.size)
    return checkpoint
