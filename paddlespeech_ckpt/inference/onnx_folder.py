"""The folder of an ONNX export, which opens without Paddle.

model.onnx              the network; a streaming model has model-streaming.onnx too
encoder.onnx            with decoder.onnx, in its place for Whisper and transducers
joiner.onnx             the third graph of a transducer
NAME.weights            the weights of a graph above 2 GB
tokens.txt              a recogniser's tokens, for sherpa-onnx
assets/                 the recipe, the tokenizer and the language model, for this package
export.json             the format's version, and each file's checksum
"""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..devices.onnx_session import Session
from ..errors import DamageError, InputError
from ..files import checksum, fsync
from ..recipe.loading import CONFIG, stored_recipe, stored_task
from ..tasks.base import Task
from ..tasks.graph import DECODER_GRAPH, ENCODER_GRAPH, MAIN_GRAPH

FORMAT_VERSION = 3  # 2 added Whisper, and 3 FastConformer.
MANIFEST = "export.json"
ASSETS = "assets"

_CURE = "Copy or export it again."


def is_onnx_export(path: Path) -> bool:
    return (path / MANIFEST).is_file()


def complete(folder: Path, files: Mapping[str, bytes], is_int8: bool) -> None:
    """Add `files` and the manifest to a `folder` that has its graphs, and put all of it on disk."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    manifest = {
        "format_version": FORMAT_VERSION,
        "weights": "int8" if is_int8 else "float32",
        "files": {path.relative_to(folder).as_posix(): checksum(path) for path in paths},
    }
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")
    for path in folder.rglob("*"):
        fsync(path)


def open_export(folder: Path, overrides: Sequence[str] = ()) -> tuple[Task, dict[str, Session]]:
    """Return an export's task, and its graphs by file name."""
    names = _verified_names(folder)
    prefix = f"{ASSETS}/"
    files = {
        n.removeprefix(prefix): (folder / n).read_bytes() for n in names if n.startswith(prefix)
    }
    recipe = stored_recipe(files, folder / ASSETS, overrides)
    task = stored_task(recipe, files, with_network=False)
    return task, {name: _open_graph(folder / name) for name in names if name.endswith(".onnx")}


def _open_graph(path: Path) -> Session:
    try:
        return Session(path)
    except Exception as error:  # ONNX Runtime's errors have no base class of their own.
        if not type(error).__module__.startswith("onnxruntime"):
            raise
        raise DamageError(f"ONNX Runtime cannot open {path} ({error}). {_CURE}") from None


def _verified_names(folder: Path) -> list[str]:
    checksums = _read_checksums(folder)
    pair = (ENCODER_GRAPH, DECODER_GRAPH)
    graphs = pair if checksums.keys() & pair else (MAIN_GRAPH,)
    for name in (*graphs, f"{ASSETS}/{CONFIG}"):
        if name not in checksums:
            raise DamageError(f"{folder / MANIFEST} lacks {name}. {_CURE}")
    for name, expected in checksums.items():
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise DamageError(f"{folder / MANIFEST} names {name}, outside its folder. {_CURE}")
        if not os.path.isfile(folder / name):
            raise DamageError(f"{folder / name} is missing. {_CURE}")
        if checksum(folder / name) != expected:
            raise DamageError(f"{folder / name} does not match its checksum. {_CURE}")
    return list(checksums)


def _read_checksums(folder: Path) -> dict[str, str]:
    """The manifest's checksum of each file, by its name."""
    damage = DamageError(f"{folder / MANIFEST} is damaged. {_CURE}")
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        version = manifest["format_version"]
        is_newer = version > FORMAT_VERSION
    except (ValueError, KeyError, TypeError, RecursionError):
        raise damage from None
    if is_newer:
        raise InputError(
            f"{folder} has the format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade paddlespeech-ckpt."
        )
    if not isinstance(manifest.get("files"), dict):
        raise damage
    return manifest["files"]
