"""Arrays that are computed once for each utterance, and verified every time they are read.

A cache folder belongs to one function with one set of settings. It holds shards that never change
once they have their name, so runs can share it, and a kill costs only the unfinished shard.
Whatever is damaged or missing is computed again, so the cache never changes a result.
"""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import filelock
import numpy as np
import xxhash

from ...errors import DamageError, RunError
from ...files import PARTIAL
from ...terminal import log
from ..utterance import Utterance
from .file_format import ENTRY, SHARD_PATTERN, Shard, read_index, write_shard
from .filling import Compute, Provisional, fill

ARRAYS = "arrays"  # holds a folder for each function and its settings
LOCK = ".lock"  # held while a folder is filled or pruned
SETTINGS = "settings.txt"  # says what a folder holds; its modification time is the last use

# Raise it when the format or a cached function's results change.
_VERSION = 2
_ABSENT = -1  # in place of a shard's number
_REPAIRS_PER_SHARD = 64
_SECONDS_BETWEEN_NOTES_OF_USE = 3600


def key_of(*parts: object) -> int:
    """Return a 64-bit hash of the `repr` of `parts`, which is the same in every process."""
    return xxhash.xxh3_64_intdigest(repr(parts).encode())


@dataclass(frozen=True)
class CacheReader:
    """Reads the matrices of a `CachedArrays` in another process. It repairs nothing."""

    shards: Sequence[Shard]
    shard_numbers: np.ndarray  # of each matrix
    entries: np.ndarray  # likewise

    def get(self, number: int) -> np.ndarray | None:
        """None if the matrix is missing or damaged."""
        if self.shard_numbers[number] == _ABSENT:
            return None
        shard = self.shards[self.shard_numbers[number]]
        try:
            with shard.path.open("rb") as file:
                return shard.read(file, self.entries[number])
        except (DamageError, OSError):
            return None


class CachedArrays:
    """`arrays[n]` is `compute(utterances[n])`, a matrix. `keys` identify each one's input."""

    def __init__(
        self,
        root: Path,
        compute: Compute,
        utterances: Sequence[Utterance],
        keys: Sequence[int],
        workers: int,
        description: str,
    ) -> None:
        self._folder = root / ARRAYS / f"{key_of(_VERSION, compute):016x}"
        self._compute = compute
        self._utterances = utterances
        self._keys = np.array(keys, np.uint64)
        self._provisional: dict[int, np.ndarray] = {}
        self._repaired: dict[int, np.ndarray] = {}  # by number, until they fill a shard
        self._reported: set[type] = set()
        self._read_lock = threading.Lock()
        self._record_use()
        if not self._look_up().size:
            return
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with filelock.FileLock(self._folder / LOCK):
                missing = self._look_up()  # another run may have filled them meanwhile
                for leftover in self._folder.glob(f"{PARTIAL}*"):
                    leftover.unlink(missing_ok=True)
                self._record_use()
                jobs = [(utterances[n], keys[n]) for n in missing]
                self._provisional = fill(self._folder, compute, jobs, workers, description)
        except OSError as error:
            raise RunError(
                f"cannot fill the cache in {root}: {error.strerror or error}. Free some space "
                "(see `paddlespeech-ckpt cache list`), or point data.cache at another folder."
            ) from error
        self._look_up()

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, number: int) -> np.ndarray:
        with self._read_lock:
            self.keep_in_use()
            return self._read([number])[0]

    def reader(self) -> CacheReader:
        """What another process needs. While it reads, call `keep_in_use` here."""
        with self._read_lock:
            return CacheReader(list(self._shards), self._shard_numbers.copy(), self._entries.copy())

    def keep_in_use(self) -> None:
        """Keep `cache prune` away from the folder. Most calls do nothing."""
        if time.monotonic() > self._next_record:
            self._record_use()

    def stored_bytes(self) -> int:
        """The size of these matrices in the cache."""
        row_bytes = np.array([*(shard.width * shard.dtype.itemsize for shard in self._shards), 0])
        rows = self._entries["end"] - self._entries["start"]
        return int((rows * row_bytes[self._shard_numbers]).sum())  # `_ABSENT` picks the zero.

    def first_rows(self) -> np.ndarray:
        """Return every matrix's first row. Each shard is opened only once."""
        order = np.argsort(self._shard_numbers, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(self._shard_numbers[order])) + 1)
        with self._read_lock:
            rows = [np.array([matrix[0] for matrix in self._read(g.tolist())]) for g in groups]
        return np.concatenate(rows)[np.argsort(order)]

    def _read(self, numbers: list[int]) -> list[np.ndarray]:
        """Read matrices that lie in the same shard, or compute them if that fails."""
        shard_number = self._shard_numbers[numbers[0]]
        if shard_number != _ABSENT:
            shard = self._shards[shard_number]
            try:
                with shard.path.open("rb") as file:
                    return [shard.read(file, self._entries[number]) for number in numbers]
            except (DamageError, OSError) as error:
                self._handle_bad_shard(shard.path, error)
        return [self._recompute(number) for number in numbers]

    def _handle_bad_shard(self, path: Path, error: DamageError | OSError) -> None:
        """Delete a damaged shard. A shard with a read error is kept, since it may be intact."""
        if isinstance(error, DamageError):
            log.warning("damaged cache file: %s. Its contents are computed again.", error)
            self._reported.add(FileNotFoundError)  # its other matrices are now missing too
            with suppress(OSError):
                path.unlink()
        elif type(error) not in self._reported:
            self._reported.add(type(error))
            log.warning(
                "cannot read the cache file %s: %s. Whatever is missing is computed again.",
                path,
                error.strerror,
            )

    def _recompute(self, number: int) -> np.ndarray:
        """Compute one matrix only, so that a deleted cache does not stall a training step."""
        key = int(self._keys[number])
        if key in self._provisional:
            return self._provisional[key].copy()
        if number in self._repaired:
            return self._repaired[number].copy()
        result = self._compute(self._utterances[number])
        if isinstance(result, Provisional):
            return result.matrix
        self._shard_numbers[number] = _ABSENT
        result = np.ascontiguousarray(result)
        self._repaired[number] = result
        if len(self._repaired) >= _REPAIRS_PER_SHARD:
            self._store_repaired()
        return result.copy()

    def _store_repaired(self) -> None:
        numbers = list(self._repaired)
        matrices = [(int(self._keys[n]), self._repaired.pop(n)) for n in numbers]
        with suppress(OSError, DamageError):  # on a full disk, training goes on without the cache
            shard, self._entries[numbers] = read_index(write_shard(self._folder, matrices))
            self._shard_numbers[numbers] = len(self._shards)
            self._shards.append(shard)
        self._record_use()

    def _record_use(self) -> None:
        """Tell `cache prune` that the folder is in use. A read-only cache works without this."""
        self._next_record = time.monotonic() + _SECONDS_BETWEEN_NOTES_OF_USE
        with suppress(OSError):
            (self._folder / SETTINGS).write_text(repr(self._compute), encoding="utf-8")

    def _look_up(self) -> np.ndarray:
        """Find each key's shard and rows, and return the numbers of those that are not there."""
        self._shards: list[Shard] = []
        indexes = [np.zeros(1, ENTRY)]
        shard_numbers = [np.array([_ABSENT])]
        for path in sorted(self._folder.glob(SHARD_PATTERN)):
            try:
                shard, index = read_index(path)
            except (DamageError, OSError) as error:
                self._handle_bad_shard(path, error)
                continue
            indexes.append(index)
            shard_numbers.append(np.full(len(index), len(self._shards)))
            self._shards.append(shard)
        entries = np.concatenate(indexes)
        known, first = np.unique(entries["key"], return_index=True)
        at = first[np.searchsorted(known, self._keys).clip(max=len(known) - 1)]
        self._entries = entries[at]
        is_found = self._entries["key"] == self._keys
        self._shard_numbers = np.where(is_found, np.concatenate(shard_numbers)[at], _ABSENT)
        return np.flatnonzero(~is_found)
