"""At the start of a run, downloads what its mirror has and its folder lacks."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

from ...errors import DamageError, InputError
from ...files import fsync, partial_folder
from ...terminal import log
from .. import folder
from ..retention import ALL
from ..store import ABANDONED, Store, step_of
from .contents import BUNDLE, RESULTS, Contents, loose_files, step_folder
from .lineage import LINEAGE, Lineage


def has_trained(store: Store) -> bool:
    """Whether a run's folder has checkpoints of its own, even if only abandoned ones."""
    return bool(store.folders() or any(store.path.glob(f"{ABANDONED}_*")))


def reconcile(
    store: Store, mirror: Contents, also_step: int | None, refuse_if_in_use: Callable[[], None]
) -> list[Path]:
    """Make the run's folder at least as new as its mirror, and give it the mirror's lineage.

    Args:
        store: The run's checkpoints, which the caller has locked.
        mirror: Freshly read.
        also_step: A step to fetch besides those that a resume needs.
        refuse_if_in_use: Raises if a folder without checkpoints has files that must stay.

    Returns:
        The files and folders that were downloaded.

    Raises:
        InputError: It is another run's mirror, or all of its checkpoints are damaged.
    """
    theirs, download = mirror.lineage, _Download(store, mirror, also_step)
    if not has_trained(store):
        mirror.refuse_if_foreign(theirs)
        if mirror.steps():
            refuse_if_in_use()
            download.everything()
        if theirs.starts or (store.run / LINEAGE).exists():
            theirs.save_in(store.run)
        return download.arrived
    own = Lineage.of_run(store.run)
    mirror.refuse_if_foreign(own)
    fork, own_fork = theirs.lowest_step_unknown_to(own), own.lowest_step_unknown_to(theirs)
    their_last = max(mirror.steps(), default=-1)
    own_last = max(map(step_of, store.folders()), default=-1)
    # If both copies have gone on without knowing of the other, the further one is kept.
    if their_last > fork and not own_last > max(own_fork, their_last):
        log.warning("the run has gone on elsewhere since it last used %s.", store.run)
        download.everything(replacing_after=int(fork))
        theirs.save_in(store.run)
    else:
        download.lost_checkpoints(up_to=min(fork, own_fork))
        theirs.followed_by(own).save_in(store.run)
    return download.arrived


class _Download:
    """Everything is fetched into a hidden folder and verified, before the run's folder changes."""

    def __init__(self, store: Store, mirror: Contents, also_step: int | None) -> None:
        self._store, self._mirror, self._also_step = store, mirror, also_step
        self.arrived: list[Path] = []

    def everything(self, replacing_after: int = -1) -> None:
        """Fetch the mirror's state. The run's own checkpoints after that step are set aside."""
        store, mirror = self._store, self._mirror
        log.info("Restoring the run from %s.", mirror.location)
        present = {step for path in store.folders() if (step := step_of(path)) <= replacing_after}
        with partial_folder(store.run / "download") as staged:
            names, damage = self._fetch_checkpoints(mirror.steps(), present, staged)
            if not names and not present:
                reasons = "".join(f"\n  {reason}" for reason in damage)
                raise InputError(
                    f"every checkpoint in {mirror.location} is damaged:{reasons}\nNothing was "
                    "deleted. Put one back from a copy, or choose another checkpoint.mirror."
                )
            loose = loose_files(mirror.sizes)
            for name in loose:
                mirror.download(name, staged)
            names = loose + names + self._fetch_results(staged)
            (store.run / RESULTS).unlink(missing_ok=True)
            for path in store.set_aside_after(replacing_after):
                log.warning("set aside %s. You may delete it.", path.name)
            if replacing_after < 0:  # or after a kill, these checkpoints would be another run's
                Lineage(mirror.lineage.starts[:1]).save_in(store.run)
            self._move_in(names, staged)

    def lost_checkpoints(self, up_to: float) -> None:
        """Fetch what the run had and needs, but which is now deleted or damaged."""
        store = self._store
        steps = [step for step in self._mirror.steps() if step <= up_to]
        local = {step_of(path): path for path in store.folders()}
        damaged = {}
        if steps and steps[-1] == max(local, default=None):
            try:
                folder.verify(local[steps[-1]])
            except DamageError as error:
                damaged[local.pop(steps[-1])] = error
        if not steps or steps[-1] <= max(local, default=0):
            steps = [step for step in steps if step == self._also_step]
        with partial_folder(store.run / "download") as staged:
            names, _ = self._fetch_checkpoints(steps, set(local), staged)
            for path, reason in damaged.items():
                if step_folder(step_of(path)) in names:
                    store.set_aside_damaged(path, reason)
            self._move_in(names, staged)
        if names:
            log.info("Fetched %s from %s.", ", ".join(names), self._mirror.location)

    def _fetch_checkpoints(
        self, steps: list[int], present: set[int], staged: Path
    ) -> tuple[list[str], list[DamageError]]:
        """Return the names of what was fetched, and why other steps could not be."""
        mirror, steps = self._mirror, list(steps)
        fetched: list[int] = []
        frozen: set[str] = set()
        damage = []
        while waiting := self._wanted(steps) - present - set(fetched):
            step = max(waiting)
            name = step_folder(step)
            try:
                mirror.download_folder(name, staged, present=frozen)
            except DamageError as error:
                log.warning("passing over a damaged checkpoint in the mirror: %s.", error)
                damage.append(error)
                steps.remove(step)
            else:
                fetched.append(step)
                frozen |= {f for f in mirror.summary(name).files if not f.startswith(name)}
        # The newest comes last: while it is missing, the next start fetches the rest.
        return [*frozen, *map(step_folder, sorted(fetched))], damage

    def _wanted(self, steps: list[int]) -> set[int]:
        """What a resume, a rollback and the final model need. Milestones stay in the mirror."""
        whole = self._mirror.checkpoints()
        if not steps or steps[-1] not in whole:
            return set(steps[-1:])  # Trying to fetch it will say what is wrong with it.
        newest = whole[steps[-1]]
        policy = newest.keeping_the_best()
        latest = 1 if policy.latest == ALL else policy.latest
        policy = dataclasses.replace(policy, latest=latest, milestone=None)
        needed = policy.keep([whole[step].record for step in steps if step in whole])
        return needed | {s for s in steps if s in (newest.record.last_healthy, self._also_step)}

    def _fetch_results(self, staged: Path) -> list[str]:
        """Return the names of a finished run's bundle and results, if they could be fetched."""
        if RESULTS not in self._mirror.sizes or (self._store.run / BUNDLE).exists():
            return []
        try:
            self._mirror.download_folder(BUNDLE, staged)
        except DamageError as error:
            log.warning("the mirror's bundle is damaged, and will be made again: %s.", error)
            return []
        self._mirror.download(RESULTS, staged)
        return [BUNDLE, RESULTS]

    def _move_in(self, names: list[str], staged: Path) -> None:
        for path in staged.rglob("*"):
            fsync(path)
        for name in names:
            target = self._store.run / name
            target.parent.mkdir(exist_ok=True)
            self.arrived.append((staged / name).replace(target))
            fsync(target.parent)
