"""The folder of an ONNX export, which opens without Paddle.

model.onnx              the network; a streaming model has model-streaming.onnx too
tokens.txt              a recogniser's tokens, for sherpa-onnx
assets/                 the recipe, the tokenizer and the language model, for this package
export.json             the format's version, and each file's checksum
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..errors import DamageError, InputError
from ..files import checksum, fsync
from ..runtime.onnx_session import Session
from ..tasks.base import Task
from .loading import stored_recipe, stored_task

FORMAT_VERSION = 1
MANIFEST = "export.json"
ASSETS = "assets"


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
    task = stored_task(stored_recipe(files, folder / ASSETS, overrides), files)
    return task, {name: Session(folder / name) for name in names if name.endswith(".onnx")}


def _verified_names(folder: Path) -> list[str]:
    cure = "Copy or export it again."
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if (version := manifest["format_version"]) > FORMAT_VERSION:
            raise InputError(
                f"{folder} has the format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade paddlespeech-ckpt."
            )
        checksums = dict(manifest["files"])
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):
        raise DamageError(f"{folder / MANIFEST} is damaged. {cure}") from None
    for name, expected in checksums.items():
        if not (folder / name).is_file():
            raise DamageError(f"{folder / name} is missing. {cure}")
        if checksum(folder / name) != expected:
            raise DamageError(f"{folder / name} does not match its checksum. {cure}")
    return list(checksums)
