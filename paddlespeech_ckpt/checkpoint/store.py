"""A run's `checkpoints/` folder. Its step folders hold the data; `records.jsonl` lists them."""

import functools
import math
import re
import shutil
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

from ..errors import DamageError, InputError
from ..fault_points import Point, reach
from ..files import checksum, clear_leftovers, replacing, unused_path
from ..terminal import log
from . import folder, foreign_files, paddlespeech, tree
from .folder import Checkpoint, Record
from .index import Index, line_of
from .live import VanishedError, retrying
from .retention import ALL, Ledger, Retention

ABANDONED = "abandoned"  # The name prefix of a checkpoint that a rollback has left behind.
_STEP = re.compile(r"step_(\d{8,})")


class Store:
    """Anyone may read a store. Whoever changes it does so inside `owned()`."""

    def __init__(self, run: Path) -> None:
        self.run = run
        self.path = run / "checkpoints"
        self.index = Index(self.path)
        # This cache keeps the time of a save independent of the number of checkpoints.
        self._records: dict[int, Record] = {}  # by step, oldest first
        self._lines: dict[int, bytes] = {}  # their lines in the index, in the same order
        self._ledger: Ledger | None = None  # the retention state from the latest pruning
        self._known_at: int | None = None  # the folder's modification time when it was cached
        self._mutex = threading.RLock()  # The writer thread also changes the cache.

    @contextmanager
    def owned(self) -> Iterator[None]:
        """Lock the store for writing. The system releases the lock if the process dies."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            held = filelock.FileLock(self.path / ".lock", thread_local=False).acquire(timeout=0)
        except filelock.Timeout:
            raise InputError(
                f"{self.run} is in use by another process. Stop that one, or choose another folder."
            ) from None
        except OSError as error:
            raise InputError(
                f"cannot write to {self.run}: {error.strerror}. Choose another folder."
            ) from None
        with held:
            self._clear_leftovers()
            yield

    def folders(self) -> list[Path]:
        """The step folders, oldest first, whatever state they are in."""
        found = [path for path in self.path.glob("step_*") if _STEP.fullmatch(path.name)]
        return sorted(found, key=step_of)

    @retrying
    def records(self) -> list[Record]:
        """A record for each folder with a sound manifest, oldest first."""
        with self._mutex:
            modified = self._modified()
            found = {}
            for path in self.folders():
                known = self._records.get(step_of(path))
                try:
                    record = known if known and known.name == path.name else _record_in(path)
                except VanishedError:
                    raise
                except DamageError:
                    continue
                found[record.iteration] = record
            self._lines = {s: self._lines.get(s) or line_of(record) for s, record in found.items()}
            if found.keys() != self._records.keys():
                self._ledger = None
            self._records = found
            self._known_at = modified
            return list(found.values())

    @retrying
    def retention(self) -> Retention:
        """Return the newest checkpoint's retention policy. An imported run keeps everything."""
        for record in self.records()[-1:]:
            return retention_in(folder.read_manifest(self.path / record.name))
        return Retention(latest=ALL)

    def commit(self, checkpoint: Checkpoint, pdz: bool = False) -> None:
        """Write `checkpoint` atomically and index it. With `pdz`, also write a `.pdz` file."""
        destination = self.path / checkpoint.record.name
        self._notice_changes()
        if not self._records and not self.folders():
            self.index.keep_foreign()
        self._withdraw_pdz(destination)
        self._known_at = None  # in case of an error
        self._forget(destination)
        write_pdz = functools.partial(paddlespeech.dump_checkpoint, checkpoint) if pdz else None
        folder.write(destination, checkpoint, write_pdz)
        self._remember(folder.record_of(checkpoint.record.to_json()))
        self._publish_pdz(destination)
        reach(Point.INDEX_CHECKPOINT, folder=destination.name)
        self.write_index()

    def prune(self, retention: Retention, also_keep: int | None = None) -> None:
        """Remove the checkpoints that `retention` does not keep, except the step `also_keep`.

        The newest checkpoint is not verified here, so the caller must know that it is intact.
        """
        if retention.latest == ALL:
            return
        self._notice_changes()
        with self._mutex:
            if not self._ledger or self._ledger.retention != retention:
                self._ledger = Ledger(retention, self._records.values())
            surplus = self._ledger.surplus()
        self.remove([record for record in surplus if record.iteration != also_keep])

    def remove(self, records: list[Record]) -> None:
        """Remove checkpoints. Files that the user put in them and the targets of links are kept."""
        if not records:
            return
        self._notice_changes()
        self._known_at = None  # in case of an error
        for record in records:
            reach(Point.PRUNE_CHECKPOINT, folder=record.name)
            self._remove(self.path / record.name)
        self.write_index()

    def _remove(self, path: Path) -> None:
        self._withdraw_pdz(path)
        if path.is_symlink():
            log.info("Pruned the link %s. Its files stay in %s.", path.name, path.readlink())
            path.unlink()
        elif path.exists():
            try:
                ours = folder.own_files(path)
            except DamageError as error:
                self.set_aside_damaged(path, error)
                return
            kept_folder = path.with_name(f"kept_from_{path.name}")
            if foreign_files.move_out(path, ours, kept_folder):
                log.warning(
                    "%s is pruned; the files that you put in it are in %s.", path.name, kept_folder
                )
            folder.discard(path)
        self._forget(path)

    def set_aside_damaged(self, path: Path, error: DamageError) -> None:
        """Rename a step's folder, so that it is kept but never used, and say why."""
        aside = self._set_aside(path, "damaged")
        log.warning("damaged checkpoint: %s. Set it aside as %s.", error, aside.name)

    def set_aside_after(self, step: float) -> list[Path]:
        """Rename the checkpoints after `step`, so that they are kept but never resumed from."""
        # Rename the oldest first. After a crash, the newest still records the step to go back to.
        self._notice_changes()
        later = [path for path in self.folders() if step_of(path) > step]
        renamed = [self._set_aside(path, ABANDONED) for path in later]
        if renamed:
            self.write_index()
        return renamed

    def resume_point(self, at_most: float = math.inf) -> Checkpoint | None:
        """Return the newest intact checkpoint up to the step `at_most`.

        Newer damaged checkpoints are set aside. The result is None only if the run never had a
        checkpoint.
        """
        damaged: dict[Path, DamageError] = {}
        for path in reversed([path for path in self.folders() if step_of(path) <= at_most]):
            try:
                _record_in(path)
                checkpoint = folder.read(path)
            except DamageError as error:
                damaged[path] = error
                continue
            # This raises for a newer format version anywhere in the run, before anything is moved.
            self.records()
            for bad, reason in damaged.items():
                aside = self._set_aside(bad, "damaged")
                log.warning(
                    "damaged checkpoint: %s. Set it aside as %s; resuming from %s instead.",
                    reason,
                    aside.name,
                    path.name,
                )
            self._publish_pdz(path)
            self.write_index()
            return checkpoint
        if damaged:
            reasons = "".join(f"\n  {reason}" for reason in damaged.values())
            raise InputError(
                f"every checkpoint in {self.path} is damaged:{reasons}\nNothing was deleted. "
                "Put one back from a copy, or start afresh in another folder."
            )
        if self.index.lists_checkpoints():
            raise InputError(
                f"{self.index.path} lists checkpoints, and none of them is there. Put them back, "
                "or delete that file to start afresh."
            )
        return paddlespeech.read_newest(self.path)

    def write_index(self) -> None:
        """Write the records as this store knows them. Every change to the store ends with this."""
        with self._mutex:
            self.index.write(list(self._lines.values()))
            self._known_at = self._modified()

    def _modified(self) -> int | None:
        return self.path.stat().st_mtime_ns if self.path.is_dir() else None

    def _notice_changes(self) -> None:
        """List the folder again only if somebody else has added or removed something."""
        if self._known_at is None or self._known_at != self._modified():
            self.records()

    def _remember(self, record: Record) -> None:
        with self._mutex:
            is_in_order = record.iteration > next(reversed(self._records), -1)
            self._records[record.iteration] = record
            self._lines[record.iteration] = line_of(record)
            if not is_in_order:
                self._ledger = None
                self.records()
            elif self._ledger:
                self._ledger.add(record)

    def _forget(self, path: Path) -> None:
        with self._mutex:
            self._records.pop(step_of(path), None)
            self._lines.pop(step_of(path), None)
            if self._ledger and not self._ledger.forget(step_of(path)):
                self._ledger = None

    def _clear_leftovers(self) -> None:
        clear_leftovers(self.run)
        clear_leftovers(self.path)
        for path in self.path.glob(folder.replaced_path(Path("*step_*")).name):
            original = path.with_name(path.name.partition("-")[2])
            if _STEP.fullmatch(original.name.removeprefix("error_")):
                folder.finish_replacing(original)

    def _set_aside(self, path: Path, prefix: str) -> Path:
        self._withdraw_pdz(path)
        aside = path.rename(unused_path(path.with_name(f"{prefix}_{path.name}")))
        self._forget(path)
        return aside

    def _pdz_beside(self, path: Path) -> Path:
        return self.path / f"snapshot_iter_{step_of(path)}.pdz"

    def _publish_pdz(self, path: Path) -> None:
        """Link a step's .pdz to where PaddleSpeech's scripts look, unless that name is taken."""
        source = path / folder.PDZ
        public = self._pdz_beside(path)
        if not source.exists() or public.exists():
            return
        try:
            public.hardlink_to(source)
        except OSError:  # a file system without hard links
            with source.open("rb") as original, replacing(public) as copy:
                shutil.copyfileobj(original, copy)

    def _withdraw_pdz(self, path: Path) -> None:
        """Remove a step's public .pdz, if it is the one that the step wrote."""
        public = self._pdz_beside(path)
        if public.exists():
            with suppress(DamageError, KeyError):
                if checksum(public) == folder.read_manifest(path)["files"][folder.PDZ]["xxh3"]:
                    public.unlink()


def step_of(path: Path) -> int:
    return int(path.name.removeprefix("step_"))


def retention_in(manifest: Mapping[str, Any]) -> Retention:
    """The policy under which a checkpoint was saved. Without one, everything is kept."""
    saved = manifest["state"].get(folder.TRAINER, {}).get("retention")
    return Retention(**tree.join(saved, {})) if saved else Retention(latest=ALL)


def _record_in(path: Path) -> Record:
    record = folder.record_of(folder.read_manifest(path))
    if record.name != path.name:
        raise DamageError(f"{path} holds step {record.iteration}")
    return record
