"""Brings a mirror up to date with its run, one checkpoint at a time.

Whenever this is interrupted, the mirror is a state that the run can resume from: the curves go
before a checkpoint, the best checkpoints before the newest, and pruning comes last.
"""

import dataclasses
import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from ...errors import DamageError
from ...files import PARTIAL, partial_folder
from ...terminal import log
from ..folder import MANIFEST
from ..store import Store, step_of
from .contents import BUNDLE, RESULTS, Contents, NotOurMirror, Summary, loose_files, step_folder
from .lineage import Lineage

_Version = tuple[int, int, int]  # A file with another inode, size or time has changed.


class Uploader:
    """It only reads the run, which goes on saving and pruning meanwhile.

    Args:
        run: The run's folder.
        mirror: Where it is copied to.
        lineage: Returns the run's current lineage.
    """

    def __init__(self, run: Path, mirror: Contents, lineage: Callable[[], Lineage]) -> None:
        self._run, self._mirror, self._lineage = run, mirror, lineage
        self._summaries: dict[str, tuple[_Version, Summary | None]] = {}  # None if it is damaged
        self._sent: dict[str, _Version] = {}  # the loose files

    def advance(self) -> bool:
        """Send the next checkpoint, or else all that is left. Return whether that was all."""
        mirror, lineage = self._mirror, self._lineage()
        mirror.refresh()
        self._take_over(lineage)
        is_finished = (self._run / RESULTS).exists()
        if RESULTS in mirror.sizes and not is_finished:
            mirror.remove(RESULTS)
        steps = {step_of(path): step_folder(step_of(path)) for path in Store(self._run).folders()}
        local = {step: found for step, name in steps.items() if (found := self._summary(name))}
        current = {*steps.values(), BUNDLE}
        self._summaries = {
            name: known for name, known in self._summaries.items() if name in current
        }
        name = self._next_folder(local, is_finished)
        with partial_folder(self._run / "upload") as held:
            if name and not self._hold_folder(name, held):
                return False
            changed = self._hold_loose_files(held)
            if self._lineage() != lineage:  # The run has gone back, and may have cut its curves.
                return False
            self._send(changed, held)
            if name:
                self._send_folder(name, held)
            elif is_finished:
                self._send(self._hold_changed([RESULTS], held), held)
        self._prune(local, is_finished)
        return name is None

    def _take_over(self, lineage: Lineage) -> None:
        """Tell the mirror of the run's starts, and abandon what they have left behind."""
        mirror = self._mirror
        mirror.refuse_if_foreign(lineage)
        if lineage.followed_by(mirror.lineage) != lineage:
            raise NotOurMirror(
                f"another process has resumed this run from {mirror.location}. If that is a "
                "second run, give each its own checkpoint.mirror."
            )
        if mirror.lineage != lineage:
            went_on_from = lineage.lowest_step_unknown_to(mirror.lineage)
            for step in mirror.steps():
                if step > went_on_from:
                    mirror.abandon(step)
            mirror.write_lineage(lineage)

    def _summary(self, name: str) -> Summary | None:
        """The summary of a folder of the run, or None if it is damaged or gone."""
        try:
            version = _version(self._run / name / MANIFEST)
            if name not in self._summaries or self._summaries[name][0] != version:
                self._summaries[name] = version, None
                content = (self._run / name / MANIFEST).read_bytes()
                self._summaries[name] = version, Summary.of(name, content, self._run)
        except (FileNotFoundError, DamageError):
            return None
        return self._summaries[name][1]

    def _next_folder(self, local: dict[int, Summary], is_finished: bool) -> str | None:
        """What a resume and the final model need goes first, and spare checkpoints follow.

        So a store that is too slow for every checkpoint still gets the best and the newest.
        """
        mirror = self._mirror
        if missing := [
            s for s, summary in local.items() if not mirror.has(step_folder(s), summary)
        ]:
            policy = local[max(local)].keeping_the_best()
            records = [summary.record for summary in local.values()]
            needed = dataclasses.replace(policy, latest=1).keep(records)
            return step_folder(min(needed.intersection(missing), default=max(missing)))
        bundle = self._summary(BUNDLE) if is_finished else None
        return BUNDLE if bundle and not mirror.has(BUNDLE, bundle) else None

    def _hold_folder(self, name: str, held: Path) -> bool:
        """Link a folder's files into `held`, where they outlive pruning. False if it has gone."""
        summary = self._summaries[name][1]
        assert summary
        try:
            for file in (*summary.files, f"{name}/{MANIFEST}"):
                (held / file).parent.mkdir(parents=True, exist_ok=True)
                try:
                    (held / file).hardlink_to((self._run / file).resolve())
                except OSError:  # a file system without hard links
                    shutil.copyfile(self._run / file, held / file)
        except FileNotFoundError:
            if not (self._run / file).exists() and self._summary(name) is summary:
                self._skip(name, f"{self._run / file} is missing")
            return False
        return self._summary(name) is summary  # or it was replaced meanwhile

    def _send_folder(self, name: str, held: Path) -> None:
        summary = self._summaries[name][1]
        assert summary
        try:
            if name == BUNDLE and RESULTS in self._mirror.sizes:  # They describe the old bundle.
                self._mirror.remove(RESULTS)
            self._mirror.upload_folder(name, summary, held)
        except DamageError as error:
            self._skip(name, str(error).replace(str(held), str(self._run)))

    def _skip(self, name: str, problem: str) -> None:
        log.warning("%s is damaged, so it is not sent to the mirror: %s.", name, problem)
        self._summaries[name] = self._summaries[name][0], None

    def _hold_loose_files(self, held: Path) -> dict[str, _Version]:
        paths = (
            path
            for pattern in ("*", "visualdl/*", "tensorboard/*", "decoding/*")
            for path in self._run.glob(pattern)
        )
        names = loose_files(path.relative_to(self._run).as_posix() for path in paths)
        return self._hold_changed(names, held)

    def _hold_changed(self, names: Iterable[str], held: Path) -> dict[str, _Version]:
        """Copy the files that need sending into `held`, since they may grow during an upload."""
        changed = {}
        for name in names:
            with suppress(FileNotFoundError, IsADirectoryError):
                version = _version(self._run / name)
                if self._sent.get(name) != version or name not in self._mirror.sizes:
                    (held / name).parent.mkdir(exist_ok=True)
                    shutil.copyfile(self._run / name, held / name)
                    changed[name] = version
        return changed

    def _send(self, changed: dict[str, _Version], held: Path) -> None:
        for name, version in changed.items():
            self._mirror.upload(name, held / name)
            self._sent[name] = version

    def _prune(self, local: dict[int, Summary], is_finished: bool) -> None:
        """Apply the retention policy to the mirror's own checkpoints.

        The run may lack some that the policy keeps, such as the milestones from before a restore.
        """
        mirror = self._mirror
        if not (mirrored := mirror.checkpoints()):
            return
        newest = mirrored[max(mirrored)]
        kept = newest.retention.keep([summary.record for summary in mirrored.values()])
        kept |= local.keys() if is_finished else {*local, newest.record.last_healthy}
        for step in sorted(mirrored.keys() - kept):
            mirror.prune(step)
        # What an interrupted upload or pruning has left.
        own_names = {name.split("/", 2)[-1] for name in newest.files}
        leftovers = [name for name, inner in mirror.unfinished().items() if inner in own_names]
        leftovers += [name for name in mirror.sizes if os.path.basename(name).startswith(PARTIAL)]
        for name in leftovers:
            mirror.remove(name)


def _version(path: Path) -> _Version:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns
