"""Brings a mirror up to date with its run, one checkpoint at a time.

Whenever this is interrupted, the mirror is a state that the run can resume from: the curves go
before a checkpoint, the best checkpoints before the newest, and pruning comes last.
"""

import dataclasses
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ...errors import DamageError
from ...files import PARTIAL, clear_leftovers, partial_folder
from ...storage import StoreError
from ...terminal import log
from .. import folder
from ..folder import MANIFEST
from ..store import Store, step_of
from .contents import BUNDLE, RESULTS, Contents, Summary, loose_files, step_folder
from .lineage import Lineage, Start, edit_lineage, is_mirror_ahead
from .ownership import Claim, MirrorGone, NotOurMirror

_Version = tuple[int, int, int]  # A file with another inode, size or time has changed.


class Uploader:
    """It only reads the run's checkpoints, and the run goes on saving and pruning meanwhile.

    Args:
        claim: The run, and the command that trains it.
        mirror: Where it is copied to.
        compared_with: The mirror's lineage when the run was restored from it or found to be ahead.
            None if the mirror could not be read then.
    """

    def __init__(self, claim: Claim, mirror: Contents, compared_with: Lineage | None) -> None:
        self._claim = claim
        self._run = claim.run
        self._mirror = mirror
        self._compared_with = compared_with
        self._is_owner = False
        self._summaries: dict[str, tuple[_Version, Summary | None]] = {}  # None if it is damaged
        self._sent: dict[str, _Version] = {}  # the loose files
        self._sound_frozen: set[str] = set()  # the mirror's frozen weights that need no check

    def advance(self) -> bool:
        """Send the next checkpoint, or else all that is left. Return whether that was all."""
        mirror = self._mirror
        mirror.refresh()
        if not self._is_owner:
            self._become_owner()
        # A run sets checkpoints aside before it notes that, so its lineage is read first.
        lineage = Lineage.of_run(self._run)
        local = self._local_checkpoints()
        self._refuse_if_taken(lineage)
        is_finished = (self._run / RESULTS).exists()
        if RESULTS in mirror.sizes and not is_finished:
            mirror.remove(RESULTS)
        if mirror.lineage != lineage and not self._follow(lineage, local):
            return False
        name = self._next_folder(local, is_finished)
        if not self._send(name, lineage):
            return False
        if name is None:
            self._mend_frozen_weights(local)
        if name is None and is_finished:
            with partial_folder(self._run / "upload") as held:
                self._send_files(self._hold_changed([RESULTS], held), held)
        self._prune(local, is_finished)
        return name is None

    def _become_owner(self) -> None:
        """Put this command's name on the mirror. No checkpoint changes yet."""
        mirror = self._mirror
        theirs = mirror.lineage
        self._claim.check(mirror, has_trained=True)
        own = Lineage.of_run(self._run)
        own_step = max(self._local_checkpoints(), default=-1)
        mirror_step = max(mirror.steps(), default=-1)
        if theirs != self._compared_with and is_mirror_ahead(own, own_step, theirs, mirror_step):
            raise StoreError(f"{mirror.location} is ahead of this run, at step {mirror_step}")
        # What the run has done elsewhere since the two copies parted is abandoned.
        parted_at = theirs.lowest_step_unknown_to(own)
        parting = [Start(int(parted_at))] if parted_at < max(own_step, mirror_step) else []

        def merge(lineage: Lineage) -> Lineage:
            starts = theirs.followed_by([*parting, *lineage.starts]).starts
            return self._claim.signed(dataclasses.replace(lineage, starts=starts), mirror)

        abandoning_nothing = [start for start in own.starts if start.step >= mirror_step]
        starts = theirs.followed_by(abandoning_nothing if theirs.starts else own.starts).starts
        mirror.write_lineage(dataclasses.replace(merge(own), starts=starts))
        edit_lineage(self._run, merge)
        self._is_owner = True

    def _refuse_if_taken(self, own: Lineage) -> None:
        mirror = self._mirror
        if not mirror.lineage.starts:
            raise MirrorGone(f"{mirror.location} is gone")
        if mirror.lineage.starts_unknown_to(own):
            raise NotOurMirror(
                f"another process has taken over {mirror.location}. If that is a second "
                "experiment, give each its own checkpoint.mirror."
            )

    def _follow(self, lineage: Lineage, local: dict[int, Summary]) -> bool:
        """Abandon the steps that the run's new starts have left behind. False to begin again."""
        mirror = self._mirror
        went_on_from = lineage.lowest_step_unknown_to(mirror.lineage)
        missing = self._missing(local)
        in_both = local.keys() - missing
        stale = [step for step in mirror.steps() if step > went_on_from and step not in in_both]
        newest = max(local, default=None)
        if stale and newest is not None and newest in missing:
            # The run's disk may be lost at any moment, so the mirror gets its new step first.
            is_further = newest > stale[-1]
            if is_further or stale == mirror.steps():
                if newest in stale:
                    mirror.abandon(newest)
                self._send(step_folder(newest), lineage, with_loose_files=is_further)
                return False
        for step in stale:
            mirror.abandon(step)
        mirror.write_lineage(lineage)
        return True

    def _send(self, name: str | None, lineage: Lineage, with_loose_files: bool = True) -> bool:
        """Send the changed loose files, then the folder `name`. False if the run has changed."""
        with partial_folder(self._run / "upload") as held:
            if name and not self._hold_folder(name, held):
                return False
            changed = self._hold_loose_files(held) if with_loose_files else {}
            if Lineage.of_run(self._run) != lineage:  # It has gone back, and may cut its curves.
                return False
            self._send_files(changed, held)
            if name:
                self._send_folder(name, held)
        return True

    def _local_checkpoints(self) -> dict[int, Summary]:
        steps = {step_of(path): step_folder(step_of(path)) for path in Store(self._run).folders()}
        for name in self._summaries.keys() - {*steps.values(), BUNDLE}:
            del self._summaries[name]
        summaries = {step: self._summary(name) for step, name in steps.items()}
        return {step: summary for step, summary in summaries.items() if summary}

    def _missing(self, local: dict[int, Summary]) -> set[int]:
        """The run's steps that the mirror lacks, or has in another version."""
        return {s for s, summary in local.items() if not self._mirror.has(step_folder(s), summary)}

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
        if missing := self._missing(local):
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
            new_frozen = summary.frozen.keys() & self._mirror.lacks(summary)
            self._mirror.upload_folder(name, summary, held)
            self._sound_frozen |= new_frozen
        except DamageError as error:
            self._skip(name, str(error).replace(str(held), str(self._run)))

    def _mend_frozen_weights(self, local: dict[int, Summary]) -> None:
        """Every checkpoint needs this one file, so each process reads the mirror's copy once."""
        for summary in local.values():
            for name in summary.frozen.keys() - self._sound_frozen:
                entry = summary.frozen[name]
                is_damaged = self._mirror.checksum(name) != entry["xxh3"]
                if is_damaged and folder.is_sound(self._run / name, entry):
                    self._mirror.upload(name, self._run / name)
                    log.warning("the mirror's %s was damaged, and is mended.", name)
                self._sound_frozen.add(name)

    def _skip(self, name: str, problem: str) -> None:
        log.warning("%s is damaged, so it is not sent to the mirror: %s.", name, problem)
        self._summaries[name] = self._summaries[name][0], None

    def _hold_loose_files(self, held: Path) -> dict[str, _Version]:
        paths = (
            path
            for pattern in ("*", "visualdl/*", "tensorboard/*", "decoding/*")
            for path in self._run.glob(pattern)
        )
        names = [path.relative_to(self._run).as_posix() for path in paths]
        loose = loose_files(names, lambda name: (self._run / name).read_bytes())
        return self._hold_changed(loose, held)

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

    def _send_files(self, changed: dict[str, _Version], held: Path) -> None:
        for name, version in changed.items():
            self._mirror.upload(name, held / name)
            self._sent[name] = version

    def _prune(self, local: dict[int, Summary], is_finished: bool) -> None:
        """Apply the retention policy to the mirror's own checkpoints.

        The run may lack some that the policy keeps, such as the milestones from before a restore.
        """
        mirror = self._mirror
        mirrored = mirror.checkpoints()
        if not mirrored:
            return
        newest = mirrored[max(mirrored)]
        kept = newest.retention.keep([summary.record for summary in mirrored.values()])
        kept |= local.keys() if is_finished else {*local, newest.record.last_healthy}
        for step in sorted(mirrored.keys() - kept):
            mirror.prune(step)
        # What an interrupted upload or pruning has left.
        own_names = {name.split("/", 2)[-1] for name in newest.files}
        leftovers = [name for name, inner in mirror.unfinished().items() if inner in own_names]
        for name in leftovers:
            mirror.remove(name)
        if root := mirror.location.local_path:  # Only on a disk has an upload a partial file.
            for parent in {(root / name).parent for name in mirror.sizes if PARTIAL in name}:
                clear_leftovers(parent)
                with suppress(OSError):  # An empty step folder would look like a damaged one.
                    parent.rmdir()


def _version(path: Path) -> _Version:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns
