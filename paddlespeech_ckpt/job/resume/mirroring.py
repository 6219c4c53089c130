"""`checkpoint.mirror` around a job: restore before it, upload beside it, and wait after it."""

import dataclasses
import json
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import xxhash

from ...checkpoint.folder import Checkpoint
from ...checkpoint.mirror.background import Mirror
from ...checkpoint.mirror.contents import Contents, step_folder
from ...checkpoint.mirror.lineage import Keys
from ...checkpoint.mirror.ownership import Claim, MirrorGone
from ...checkpoint.mirror.restore import Restore, has_trained
from ...checkpoint.run_folder import RunFolder
from ...checkpoint.store import step_of
from ...config.document import flatten
from ...config.rules import is_node_local
from ...distributed import ranks
from ...errors import InputError, RunError, Stopped
from ...files import partial_folder, real_path
from ...recipe.loading import CONFIG, stored_values
from ...recipe.migration import migrate_keys
from ...schema import Recipe
from ...storage import Location, StoreError
from ...terminal import log
from ...training.state.open_run import OpenRun
from .stored_values import ORIGINS, origins_of

T = TypeVar("T")

_RETRY_PAUSES = (0.5, 2)  # seconds; a new node's network may be a moment late


class Mirroring:
    """The mirror of one job. Every rank makes one, and only rank zero reaches the store.

    Args:
        recipe: As the user gave it. Without `checkpoint.mirror`, nothing is done.
        run: Open, and before its resume point is chosen. Rank zero's gets a `mirror`.
        init_from: The value of that flag. It makes another experiment, as a key does.
        take_over: Whether the user has asked for the mirror, whatever keys its run has.
    """

    def __init__(
        self, recipe: Recipe, run: OpenRun, init_from: Path | None, take_over: bool
    ) -> None:
        self._recipe = recipe
        self._run = run
        self._store = run.store
        self._is_on = recipe.checkpoint.mirror is not None
        self._location = Location(str(recipe.checkpoint.mirror))
        self._init_from = str(init_from.absolute()) if init_from else None
        keys = self._keys_of(recipe.as_dict(), origins_of(recipe))
        self._claim = Claim(run.store.run, keys, take_over, migrate=_migrated)

    def restore(self, resume_from: int | None, check: Callable[[Checkpoint, bool], None]) -> None:
        """Fetch what the mirror has and the run lacks. If anything is refused, nothing changes.

        Args:
            resume_from: A step that has to be fetched if only the mirror has it.
            check: Every rank calls it with the checkpoint that is about to become the run's, and
                with whether that run is finished. It raises if the job cannot go on from there.
        """
        if not self._is_on:
            return
        with ExitStack() as stack:

            def fetch() -> Restore | None:
                staging = stack.enter_context(partial_folder(self._store.run / "download"))
                return self._fetch(staging, resume_from)

            restore = ranks.each(ranks.rank_zero_only(fetch))
            incoming = ranks.from_rank_zero(lambda: restore and restore.incoming())
            is_finished = ranks.as_on_rank_zero(bool(restore and restore.is_finished))
            try:
                if incoming and resume_from != 0:
                    check(incoming, is_finished)
            except InputError as error:
                raise InputError(
                    f"{error}\nThat run is in {self._location}, and nothing was changed. For a new "
                    "experiment, choose another checkpoint.mirror."
                ) from None
            ranks.from_rank_zero(lambda: restore.apply() if restore else None)

    def claim_if_new(self, data_identity: bytes) -> None:
        """On rank zero: a new run gets the mirror before its first step, or does not start."""
        mirror = self._run.mirror
        if mirror and not mirror.has_begun and not has_trained(self._store):
            data = xxhash.xxh3_64_hexdigest(data_identity)
            self._insist(lambda: self._claim.begin_run(self._read(), data))

    @contextmanager
    def uploading(self) -> Iterator[None]:
        """The block that trains. However it ends, the mirror gets what was saved."""
        run = self._run
        try:
            yield
            if self._is_on:  # The launcher kills the other ranks soon after one has exited.
                ranks.from_rank_zero(self._finish)
        except Stopped:
            if run.mirror:  # In the training loop, the snapshot has waited already.
                run.mirror.wait(is_urgent=True)
            raise
        except Exception:
            run.wait_for_mirror()
            raise
        finally:
            if run.mirror:
                run.mirror.close()

    def _fetch(self, staging: Path, resume_from: int | None) -> Restore | None:
        out = self._store.run
        path = self._location.local_path
        if path and real_path(path).is_relative_to(real_path(out)):
            problem = f"it would be lost with {out}. Choose another."
            raise self._recipe.error("checkpoint.mirror", problem)
        is_trained = has_trained(self._store)

        def compare() -> tuple[Contents, Restore | None]:
            mirror = self._read()
            self._claim = self._claim_for(mirror)
            self._claim.check(mirror, is_trained)
            if is_trained:
                return mirror, Restore(self._store, mirror, staging, resume_from)
            RunFolder(out).refuse_if_in_use()
            mirror.try_writing()
            if not mirror.steps():
                return mirror, None
            return mirror, Restore(self._store, mirror, staging, resume_from)

        try:
            mirror, restore = compare() if is_trained else self._insist(compare)
            compared_with = mirror.lineage
        except OSError as error:
            if not is_trained:
                raise
            log.warning("cannot read the mirror (%s). The run resumes from %s.", error, out)
            restore = compared_with = None
        timeout = self._recipe.checkpoint.mirror_timeout.seconds
        self._run.mirror = Mirror(self._claim, self._location, timeout, compared_with)
        return restore

    def _read(self) -> Contents:
        mirror = Contents(self._location)
        mirror.refresh()
        return mirror

    def _claim_for(self, mirror: Contents) -> Claim:
        """A mirror of version 1 has its run's keys only in its checkpoints, and no --init-from."""
        steps = list(mirror.checkpoints())
        if mirror.lineage.keys is not None or not steps:
            return self._claim
        newest = step_folder(steps[-1])
        names = [name for name in (CONFIG, ORIGINS) if f"{newest}/{name}" in mirror.sizes]
        files = {name: (self._location / f"{newest}/{name}").read() for name in names}
        if CONFIG not in files:
            return self._claim
        origins = json.loads(files[ORIGINS]) if ORIGINS in files else origins_of(self._recipe)
        keys = self._keys_of(stored_values(files), origins)
        return dataclasses.replace(self._claim, keys_if_unrecorded=keys)

    def _keys_of(self, values: Mapping[str, Any], origins: Mapping[str, Any]) -> Keys:
        """The keys of this or of a stored recipe, from its values and its `origins.json`."""
        always = {"extends": origins["builtin"], "--init-from": self._init_from}
        compared = {
            key: value for key, value in flatten(values) if not is_node_local(self._recipe, key)
        }
        sections = tuple(f"{key}." for key in origins["set_by_user"])
        set_by_user = [
            key for key in compared if f"{key}.".startswith(sections) and key != "train.stop"
        ]
        return Keys(compared | always, [*set_by_user, *always])

    def _insist(self, work: Callable[[], T]) -> T:
        """Only the mirror can say whether this is a new run, so without it nothing starts."""
        pauses = list(_RETRY_PAUSES)
        while True:
            try:
                return work()
            except FileNotFoundError as error:
                problem = (
                    f"{error.filename} is not there. Create its bucket, mount its disk, or correct "
                    "the name."
                )
                raise self._recipe.error("checkpoint.mirror", problem) from None
            except MirrorGone as error:
                raise self._recipe.error("checkpoint.mirror", f"{error}.") from None
            except StoreError as error:
                if not pauses:
                    raise RunError(
                        f"cannot use the mirror ({error}). {self._store.run} has no checkpoint, "
                        "and the run may be in the mirror, so it does not start afresh. Check the "
                        "network and the credentials, and run the same command again."
                    ) from None
                time.sleep(pauses.pop(0))

    def _finish(self) -> None:
        mirror = self._run.mirror
        assert mirror
        if not mirror.has_begun:  # The run was finished already, but its mirror may be behind.
            self._run.abandon_after(step_of(self._store.folders()[-1]))
        mirror.wake()
        mirror.wait()


def _migrated(keys: Keys) -> Keys:
    return Keys(*migrate_keys(keys.values, keys.set_by_user))
