"""Tells whether a source is a set of tar files, and which."""

import fnmatch
import functools
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ...audio.io import SUFFIXES
from ...errors import InputError, abridge
from ...storage import Location, is_url
from .layouts import (
    NEMO_MANIFEST,
    NEMO_SHARD_MANIFEST,
    NEMO_TAR,
    SHAR_CUTS,
    Listing,
    listing_name,
    missing_tars,
)

WORK_FOLDER = ".packing"  # holds each finished shard's index, until all are joined

_ENDINGS = (".tar", ".tar.gz", ".tgz")
_RANGE = re.compile(r"\{(\d{1,9})\.\.(\d{1,9})\}")  # WebDataset's shard-{000..099}.tar
_OTHER_SOURCES = ("wav.scp*", "metadata.*", "cuts.jsonl*", "supervisions.jsonl*", "*.parquet")
_HEAD_BYTES = 4096


class Tar(NamedTuple):
    shard: Location
    version: object  # changes with the file's content
    listing: Listing | None  # has its texts, if they are not in the shard


def find_tars(source: Location) -> list[Tar]:
    """Return the tar files that `source` names. It may name none.

    It may be a tar file, a pattern with `*` or `{000..099}`, a folder of tar files, a list with
    one on each line, as WeNet's `data.list` is, or the manifest of a tarred set of NeMo or Lhotse.
    Raises OSError if one of them is not there.
    """
    if sizes := _described_by(source):
        listing = Listing(source, _version(source, source.size()))
        return [Tar(shard, _version(shard, size), listing) for shard, size in sizes.items()]
    files_in = functools.cache(_files_in)

    def listing_of(shard: Location) -> Listing | None:
        folder, name = split_name(shard)
        if not name.startswith(("audio_", "recording")):  # A store may forbid listing a folder.
            return None
        found = listing_name(name, files_in(folder))
        if not found:
            return None
        return Listing(folder / found, _version(folder / found, files_in(folder)[found]))

    sizes = _sizes_of_tars(source)
    return [Tar(shard, _version(shard, size), listing_of(shard)) for shard, size in sizes.items()]


def refuse_missing_tars(source: Location, tars: list[Tar], encoding: str | None) -> None:
    """Raise InputError if `source` names a whole set of NeMo or Lhotse that lacks a tar file.

    This reads NeMo's manifest, so it is for when the set's `tars` are about to be indexed.
    """
    listing = tars[0].listing
    if not listing:
        return
    folder, name = split_name(listing.file)
    is_manifest = source == listing.file and NEMO_MANIFEST.fullmatch(name)
    if not is_manifest and source.url.rstrip("/") != folder.url:
        return  # The user has chosen some of the shards.
    missing = missing_tars(listing, _files_in(folder), encoding)
    if missing:
        raise InputError(
            f"{folder} lacks {abridge(missing)} of its set. Copy that again, or name the shards "
            "that are there with a pattern, such as audio_*.tar or recording.*.tar."
        )


def version_of(path: str | Path) -> tuple[int, int] | None:
    """Return what changes when a local file does, or None if it is not there."""
    with suppress(OSError, ValueError):
        status = os.stat(path)
        return status.st_size, status.st_mtime_ns
    return None


def _version(file: Location, size: int) -> object:
    return version_of(file.local_path) if file.local_path else size


def _described_by(source: Location) -> dict[Location, int]:
    """The tar files whose texts are in `source`, if that is a manifest of NeMo or Lhotse."""
    folder, name = split_name(source)
    match = NEMO_SHARD_MANIFEST.fullmatch(source.url)
    if match:
        folder = Location(match[1])
        wanted = re.compile(rf"audio_{match[2]}\.tar")
    elif NEMO_MANIFEST.fullmatch(name):
        wanted = NEMO_TAR
    elif match := SHAR_CUTS.fullmatch(name):
        wanted = re.compile(re.escape(f"recording{match[1]}.tar"))
    else:
        return {}
    if folder.local_path and not folder.local_path.is_dir():
        return {}
    sizes = _files_in(folder)
    return {folder / name: size for name, size in sizes.items() if wanted.fullmatch(name)}


def _sizes_of_tars(source: Location) -> dict[Location, int]:
    if str(source).endswith(_ENDINGS):
        return _matching(source)
    path = source.local_path
    if path and not path.is_dir():
        return _listed(source) if path.is_file() else {}
    sizes = _files_in(source)
    if not sizes:
        with suppress(FileNotFoundError):
            return {} if path else _listed(source)
    described = {source / name: size for name, size in sizes.items() if listing_name(name, sizes)}
    if described:
        return described
    holds_more = any(
        name.lower().endswith(("/", *SUFFIXES))
        or any(fnmatch.fnmatch(name, pattern) for pattern in _OTHER_SOURCES)
        for name in sizes
    )
    tars = {source / name: size for name, size in sizes.items() if name.endswith(_ENDINGS)}
    return {} if holds_more else tars


def split_name(location: Location) -> tuple[Location, str]:
    """Return a file's folder and its name. The name keeps a signed query, slashes and all."""
    address = without_query(location.url) if is_url(location.url) else location.url
    folder, slash, _ = address.rpartition("/")
    return Location(folder or "/"), location.url.removeprefix(folder + slash)


def without_query(name: str) -> str:
    """Return `name` without an ending such as `?signature=abc`. A bare `?` is a wildcard."""
    return re.sub(r"\?[^?]*=.*", "", name)


def _files_in(folder: Location) -> dict[str, int]:
    """The sizes of what lies directly in a folder and is not hidden. Folders end in a slash."""
    if path := folder.local_path:
        sizes = {}
        for entry in os.scandir(path):
            is_shard = entry.name.endswith(_ENDINGS)
            sizes[entry.name + "/" * entry.is_dir()] = entry.stat().st_size if is_shard else 0
    else:
        sizes = {re.sub("/.*", "/", name): size for name, size in folder.files().items()}
    return {name: sizes[name] for name in sorted(sizes) if not name.startswith(".")}


def _matching(pattern: Location) -> dict[Location, int]:
    folder, name = split_name(pattern)
    if found := _RANGE.search(name):
        first, last = found.groups()
        numbers = (str(n).zfill(len(first)) for n in range(int(first), int(last) + 1))
        shards = (folder / name.replace(found[0], number) for number in numbers)
        return {shard: shard.size() for shard in shards}
    if "*" not in name:
        return {pattern: pattern.size()}
    sizes = _files_in(folder)
    names = fnmatch.filter(sizes, name)
    if not names:
        raise InputError(f"{pattern}: no file matches this pattern. Check the path.")
    return {folder / name: sizes[name] for name in names}


def _listed(listing: Location) -> dict[Location, int]:
    first_line = listing.read(0, _HEAD_BYTES).lstrip().partition(b"\n")[0].strip()
    if not os.fsdecode(first_line).endswith(_ENDINGS) or re.search(rb"[\s|,]", first_line):
        return {}
    folder = split_name(listing)[0]
    tars = dict[Location, int]()
    for name in os.fsdecode(listing.read()).split():
        if is_url(name) or os.path.isabs(name):
            shard = Location(name)
        elif folder.local_path and os.path.exists(name) and not (folder.local_path / name).exists():
            shard = Location(os.path.abspath(name))  # WeNet's paths start in its recipe's folder.
        else:
            shard = folder / name
        tars |= _matching(shard)
    return tars
