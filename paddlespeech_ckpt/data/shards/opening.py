"""Opens a source that is a set of shards, wherever it lies."""

from contextlib import suppress
from pathlib import Path

import filelock

from ...errors import DamageError, InputError
from ...process.cores import cores
from ...storage import Location
from ...terminal import log
from ..cache.arrays import key_of
from ..corpora.archives import build_once
from ..sources.rules import Rules
from .finding import WORK_FOLDER, find_tars, refuse_missing_tars
from .index import INDEX, ShardIndex, read_trailer
from .packing import Packer, fingerprint_of

_INDEXES = "corpora/indexes"  # in the cache
_SCAN_VERSION = 2  # Raise it when a scan of the same shards gives another index.


def open_shards(source: Location, rules: Rules, max_dropped: float) -> ShardIndex | None:
    """Return the index of `source`, or None if it is another kind of source.

    Shards without an index get one in the cache, unless more than the share `max_dropped` of
    their samples cannot be used. Raises OSError if the source cannot be reached.
    """
    if path := source.local_path:
        if (path / INDEX).is_file():
            return ShardIndex(path / INDEX, source)
    else:
        with suppress(FileNotFoundError):
            return _open_copy(source, rules.cache)
    tars = find_tars(source)
    if not tars:
        return None
    if (path / WORK_FOLDER).is_dir() if path else (source / WORK_FOLDER).files():
        raise InputError(f"{source} is only partly packed. Run the same `data pack` again.")
    key = key_of(_SCAN_VERSION, [fingerprint_of(tar, rules) for tar in tars])
    folder = rules.cache / _INDEXES / f"{key:016x}"
    if not (folder / INDEX).is_file():
        refuse_missing_tars(source, tars, rules.encoding)
        log.info(
            "%s has no index, so this machine reads all of it once. `paddlespeech-ckpt data pack` "
            "makes an index that all machines can use.",
            source,
        )
        folder.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(folder / ".lock"):
            Packer(Location(str(folder)), cores(), max_dropped).index(tars, rules)
    return ShardIndex(folder / INDEX, Location(str(folder)), known=[tar.shard for tar in tars])


def _open_copy(source: Location, cache: Path) -> ShardIndex:
    """A map needs a file, so a machine downloads each version of an index once."""
    index = source / INDEX
    folder = cache / _INDEXES / f"{key_of(read_trailer(index)):016x}"
    build_once(folder, lambda work: index.download(work / INDEX))
    try:
        return ShardIndex(folder / INDEX, source)
    except DamageError:
        (folder / INDEX).unlink()  # The next start downloads it again.
        folder.rmdir()
        raise
