"""Lists and prunes the cache. Both are safe while runs use it."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import filelock

from ...files import PARTIAL
from .arrays import ARRAYS, LOCK, SETTINGS
from .file_format import SHARD_PATTERN

_FOLDER_PATTERN = "[0-9a-f]" * 16


@dataclass(frozen=True)
class CacheFolder:
    path: Path
    kind: Literal["arrays", "corpus"]
    size: int  # in bytes
    last_used: float | None  # as a Unix time; it is not recorded for a corpus
    settings: str = ""


def list_cache(root: Path) -> list[CacheFolder]:
    """Describe each folder of arrays and each corpus in the cache at `root`, unless it is empty."""
    arrays = [_describe_arrays(path) for path in sorted((root / ARRAYS).glob(_FOLDER_PATTERN))]
    corpora = [
        CacheFolder(path, "corpus", sum(s.st_size for s in _statuses(list(path.rglob("*")))), None)
        for path in sorted(root.glob("corpora/[!.]*"))
    ]
    return [folder for folder in (*arrays, *corpora) if folder.size]


def unused_since(root: Path, moment: float) -> list[CacheFolder]:
    """Return the folders of arrays that no run has used after `moment`, a Unix time."""
    folders = map(_describe_arrays, sorted((root / ARRAYS).glob(_FOLDER_PATTERN)))
    return [folder for folder in folders if folder.last_used and folder.last_used <= moment]


def remove(folder: CacheFolder) -> bool:
    """Delete the cache's own files in `folder`. Returns False if a run is filling it right now."""
    try:
        # The folder and its lock file stay, because another process may be waiting for the lock.
        with filelock.FileLock(folder.path / LOCK, timeout=0):
            for path in _own_files(folder.path):
                path.unlink(missing_ok=True)
    except filelock.Timeout:
        return False
    return True


def _describe_arrays(path: Path) -> CacheFolder:
    statuses = _statuses(_own_files(path))
    size = sum(status.st_size for status in statuses)
    times = [status.st_mtime for status in statuses]
    settings = ""
    with suppress(FileNotFoundError):
        settings = (path / SETTINGS).read_text(encoding="utf-8", errors="replace")
    return CacheFolder(path, "arrays", size, max(times, default=None), settings)


def _own_files(folder: Path) -> list[Path]:
    patterns = (SHARD_PATTERN, f"{PARTIAL}*-{SHARD_PATTERN}", SETTINGS)
    return [path for pattern in patterns for path in folder.glob(pattern)]


def _statuses(paths: list[Path]) -> list[os.stat_result]:
    statuses = []
    for path in filter(Path.is_file, paths):
        with suppress(FileNotFoundError):  # a live run may rename or delete it at any moment
            statuses.append(path.stat())
    return statuses
