"""A run's `decoding/`: the word list and the language model, among files that a user may add."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from ..files import checksum, clear_leftovers, replacing, write_text
from ..terminal import log

_LISTING = ".written.json"  # the files that we wrote, with their checksums
_FORMAT_VERSION = 1


def write(folder: Path, files: Mapping[str, bytes]) -> None:
    """Store `files` in place of the earlier ones. A file that a user wrote or edited is kept."""
    if not files and not folder.exists():
        return
    clear_leftovers(folder)
    ours = {
        name
        for name, digest in (_listing(folder) or {}).items()
        if (folder / name).is_file() and checksum(folder / name) == digest
    }
    for name, content in files.items():
        with replacing(folder / name, keep_backup=name not in ours) as file:
            file.write(content)
    digests = {name: checksum(folder / name) for name in files}
    write_text(folder / _LISTING, json.dumps({"format_version": _FORMAT_VERSION, "files": digests}))
    for name in ours - files.keys():
        (folder / name).unlink()


def read(folder: Path) -> dict[str, bytes]:
    """The files that `write` stored. Earlier releases kept no listing; there, all files count.

    The run may be somebody else's, so a link that leads out of it is not followed.
    """
    listing = _listing(folder)
    names = [path.name for path in folder.glob("[!.]*")] if listing is None else listing
    run = folder.parent.resolve()
    files = {}
    for name in names:
        path = folder / name
        if not path.is_file():
            continue
        if path.resolve().is_relative_to(run):
            files[name] = path.read_bytes()
        else:
            log.warning("%s is not read: it links out of the run. To use it, copy it there.", path)
    return files


def _listing(folder: Path) -> dict[str, str] | None:
    with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        listed = dict(json.loads((folder / _LISTING).read_bytes())["files"])
        if not any(Path(name).is_absolute() or ".." in Path(name).parts for name in listed):
            return listed
    return None
