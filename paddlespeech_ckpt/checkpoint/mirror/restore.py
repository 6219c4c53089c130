"""At the start of a run, downloads what its mirror has and its folder lacks."""

import dataclasses
from pathlib import Path

from ...errors import DamageError, InputError
from ...files import fsync
from ...terminal import log
from .. import folder
from ..folder import Checkpoint
from ..retention import ALL
from ..store import ABANDONED, Store, step_of
from .contents import BUNDLE, CHECKPOINTS, RESULTS, Contents, loose_files, step_folder
from .lineage import Lineage, is_mirror_ahead, last_shared_step


def has_trained(store: Store) -> bool:
    """Whether a run's folder has checkpoints of its own, even if only abandoned ones."""
    return bool(store.folders() or any(store.path.glob(f"{ABANDONED}_*")))


class Restore:
    """Constructing it fetches and verifies the files. The run changes only with `apply`.

    Args:
        store: The run's checkpoints, which the caller has locked.
        mirror: Freshly read. The caller has checked that it may use it.
        staging: An empty, hidden folder on the run's disk.
        also_step: A step to fetch besides those that a resume needs.

    Raises:
        InputError: The run has no checkpoint, and all of the mirror's are damaged.
    """

    def __init__(
        self, store: Store, mirror: Contents, staging: Path, also_step: int | None = None
    ) -> None:
        self._store = store
        self._mirror = mirror
        self._staging = staging
        self._also_step = also_step
        self._own = Lineage.of_run(store.run) if has_trained(store) else Lineage()
        self._last_shared = last_shared_step(self._own, mirror.lineage)
        self._candidates = mirror.steps()  # without those that prove to be damaged
        self._fetched: list[int] = []
        self._frozen: set[str] = set()  # the files of frozen weights that need no download
        self._damaged = self._find_local_damage()
        self._sound = [s for s in map(step_of, store.folders()) if s not in self._damaged]
        self._fetch_checkpoints()
        self.replaces_run = self._is_mirror_ahead() and not self._only_mends()
        self._other_names = self._fetch_other_files() if self.replaces_run else []

    @property
    def is_finished(self) -> bool:
        """Whether the mirror holds a finished run."""
        return RESULTS in self._mirror.sizes

    def incoming(self) -> Checkpoint | None:
        """The fetched checkpoint that the run would go on from, without its tensors."""
        if not (self.replaces_run and self._fetched):
            return None
        step = self._also_step if self._also_step in self._fetched else max(self._fetched)
        path = self._staging / step_folder(step)
        manifest = folder.read_manifest(path)
        large = (folder.WEIGHTS, folder.OTHER_TENSORS, folder.PDZ)
        files = {n: (path / n).read_bytes() for n in manifest["files"] if n not in large}
        return Checkpoint(folder.record_of(manifest), manifest["state"], {}, files)

    def apply(self) -> None:
        """Move what was fetched into the run. Its own steps of another branch are set aside."""
        store = self._store
        if self.replaces_run:
            log.info("Restoring the run from %s.", self._mirror.location)
            (store.run / RESULTS).unlink(missing_ok=True)
            for path in store.set_aside_after(self._last_shared):
                log.warning("the run has gone on elsewhere. Set aside %s.", path.name)
            self._mirror.lineage.save_in(store.run)
        else:
            self._fetched = [step for step in self._fetched if self._is_wanted_anyway(step)]
        for step, reason in self._damaged.items():
            path = store.run / step_folder(step)
            if step in self._fetched and path.exists():
                store.set_aside_damaged(path, reason)
        frozen = [name for name in self._frozen if (self._staging / name).exists()]
        # The newest comes last: while it is missing, the next start fetches the rest.
        checkpoints = [step_folder(step) for step in sorted(self._fetched)]
        loose = [name for name in self._other_names if name not in (BUNDLE, RESULTS)]
        final = [name for name in self._other_names if name in (BUNDLE, RESULTS)]
        self._move_in([*loose, *frozen, *checkpoints, *final])
        if checkpoints and not self.replaces_run:
            log.info("Fetched %s from %s.", ", ".join(checkpoints), self._mirror.location)

    def _is_mirror_ahead(self) -> bool:
        own_step = max(self._sound, default=-1)
        mirror_step = max(self._candidates, default=-1)
        return is_mirror_ahead(self._own, own_step, self._mirror.lineage, mirror_step)

    def _only_mends(self) -> bool:
        """Whether the mirror is ahead only because the run's copy of a step is damaged."""
        if not self._damaged or self._mirror.lineage.starts_unknown_to(self._own):
            return False
        return max(self._candidates) <= min(max(self._damaged), self._last_shared)

    def _is_wanted_anyway(self, step: int) -> bool:
        return step <= self._last_shared and (step == self._also_step or self._is_mirror_ahead())

    def _find_local_damage(self) -> dict[int, DamageError]:
        """Why the run's checkpoints after its newest sound one cannot be used."""
        damaged = {}
        for path in reversed(self._store.folders()):
            try:
                self._verify_or_mend(path)
            except DamageError as error:
                damaged[step_of(path)] = error
            else:
                break
        return damaged

    def _verify_or_mend(self, checkpoint: Path) -> None:
        """Frozen weights are named by their checksum, so the mirror's fit any branch of the run."""
        entry = folder.read_manifest(checkpoint).get("frozen")
        name = f"{CHECKPOINTS}/{entry['name']}" if entry else ""
        try:
            folder.verify(checkpoint)
        except DamageError:
            if not entry or folder.is_sound(self._store.run / name, entry):
                raise
            self._mirror.download_verified(name, entry, self._staging)
            self._move_in([name])
            log.warning("%s was damaged, and is mended from the mirror.", name)
            folder.verify(checkpoint)
        if entry:
            self._frozen.add(name)

    def _fetch_checkpoints(self) -> None:
        mirror = self._mirror
        present = {step for step in self._sound if step <= self._last_shared}
        reasons = ""
        while waiting := self._wanted() - present - set(self._fetched):
            step = max(waiting)
            name = step_folder(step)
            try:
                mirror.download_folder(name, self._staging, present=self._frozen)
            except DamageError as error:
                log.warning("passing over a damaged checkpoint in the mirror: %s.", error)
                reasons += f"\n  {error}"
                self._candidates.remove(step)
            else:
                self._fetched.append(step)
                self._frozen |= mirror.summary(name).frozen.keys()
        if reasons and not self._candidates and not self._sound:
            raise InputError(
                f"every checkpoint in {mirror.location} is damaged:{reasons}\nNothing was "
                "deleted. Put one back from a copy, or choose another checkpoint.mirror."
            )

    def _wanted(self) -> set[int]:
        """What a resume, a rollback and the final model need. Milestones stay in the mirror."""
        steps = self._candidates
        if not self._is_mirror_ahead():
            return {step for step in steps if self._is_wanted_anyway(step)}
        whole = self._mirror.checkpoints()
        if not steps or steps[-1] not in whole:
            return set(steps[-1:])  # Trying to fetch it will say what is wrong with it.
        newest = whole[steps[-1]]
        policy = newest.keeping_the_best()
        latest = 1 if policy.latest == ALL else policy.latest
        policy = dataclasses.replace(policy, latest=latest, milestone=None)
        needed = policy.keep([whole[step].record for step in steps if step in whole])
        return needed | {s for s in steps if s in (newest.record.last_healthy, self._also_step)}

    def _fetch_other_files(self) -> list[str]:
        """Fetch the recipe, logs and curves, and a finished run's bundle. Return their names."""
        mirror = self._mirror
        names = loose_files(mirror.sizes, lambda name: (mirror.location / name).read())
        for name in names:
            mirror.download(name, self._staging)
        if not self.is_finished or (self._store.run / BUNDLE).exists():
            return names
        try:
            mirror.download_folder(BUNDLE, self._staging)
        except DamageError as error:
            log.warning("the mirror's bundle is damaged, and will be made again: %s.", error)
            return names
        mirror.download(RESULTS, self._staging)
        return [*names, BUNDLE, RESULTS]

    def _move_in(self, names: list[str]) -> None:
        for path in self._staging.rglob("*"):
            fsync(path)
        for name in names:
            target = self._store.run / name
            target.parent.mkdir(exist_ok=True)
            (self._staging / name).replace(target)
            fsync(target.parent)
