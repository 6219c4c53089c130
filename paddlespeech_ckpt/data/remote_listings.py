"""A listing in object storage is copied into the cache with its audio, and read from there."""

import fnmatch
import os
from collections.abc import Container, Iterable
from contextlib import suppress
from pathlib import Path

import filelock

from ..audio.io import SUFFIXES
from ..files import partial_path
from ..storage import Location
from ..terminal import progress
from .shards.finding import split_name, without_query
from .sources import read_source
from .sources.rules import Rules
from .utterance import Utterance
from .workers import in_threads

_COPIES = "corpora/copies"  # in the cache
_PARALLEL_DOWNLOADS = 16


def read_remote(source: Location, rules: Rules) -> list[Utterance]:
    """Return the utterances of a file, folder or pattern in a store. Raises OSError.

    A listing is copied at every call. Audio is copied again only if its size has changed.
    """
    folder, name = split_name(Location(source.url.rstrip("/")))
    sizes = {} if "*" in name else source.files()
    if sizes:
        folder = source
        name = ""
        names = list(sizes)
    else:
        sizes = folder.files()
        names = fnmatch.filter(sizes, name) or [name]
    copy = Path(os.path.normpath(rules.cache / _COPIES / str(folder).replace("://", "/")))
    copy.mkdir(parents=True, exist_ok=True)

    def is_outdated(name: str) -> bool:
        if name.lower().endswith((*SUFFIXES, ".parquet")):
            with suppress(OSError):
                return (copy / name).stat().st_size != sizes.get(name)
        return True

    with filelock.FileLock(copy.with_name(f".{copy.name}.lock")):
        _forget_deleted(copy, sizes)
        _download(folder, filter(is_outdated, names), copy)
        utterances = read_source(copy / without_query(name), rules)
        audio = {os.path.relpath(utterance.audio, copy) for utterance in utterances}
        _download(folder, filter(is_outdated, sorted(audio & sizes.keys())), copy)
    return utterances


def _forget_deleted(copy: Path, present: Container[str]) -> None:
    """Remove what the store no longer has, so that every machine finds the same data."""
    for path in copy.rglob("[!.]*"):
        if path.relative_to(copy).as_posix() not in present and path.is_file():
            path.unlink(missing_ok=True)


def _download(folder: Location, names: Iterable[str], copy: Path) -> None:
    def download(name: str) -> None:
        target = copy / without_query(name)  # The query is a secret.
        partial = partial_path(target)
        try:
            (folder / name).download(partial)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)

    # A key may hold "..", which must not lead out of the copy.
    wanted = [name for name in names if ".." not in Path(name).parts and name[0] != "/"]
    if wanted:
        with progress(f"Copying {len(wanted):,} files from {folder}", len(wanted)) as advance:
            for _ in in_threads(download, wanted, _PARALLEL_DOWNLOADS):
                advance(1)
