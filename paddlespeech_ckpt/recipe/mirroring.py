"""`checkpoint.mirror` around a job: restore before it, upload beside it, and wait after it."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..checkpoint.mirror import Mirror, restore
from ..checkpoint.mirror.contents import Contents
from ..checkpoint.mirror.lineage import LINEAGE
from ..checkpoint.store import step_of
from ..errors import InputError, RunError, Stopped
from ..files import real_path
from ..runtime import ranks
from ..schema import Recipe
from ..storage import Location, StoreError
from ..terminal import log
from ..training.state.open_run import OpenRun
from .run_folder import RunFolder

_RETRY_PAUSES = (0.5, 2)  # seconds; a new node's network may be a moment late


@contextmanager
def mirrored(recipe: Recipe, run: OpenRun, resume_from: int | None) -> Iterator[None]:
    """Mirror the run during the block, if the recipe says so. Every rank has to call this.

    Args:
        recipe: As the user gave it.
        run: Open, and before its resume point is chosen. Rank zero's gets a `mirror`.
        resume_from: A step that has to be fetched if only the mirror has it.
    """
    if recipe.checkpoint.mirror is None:
        yield
        return
    restored = ranks.each(ranks.rank_zero_only(lambda: _attach(recipe, run, resume_from)))
    mirror = run.mirror
    try:
        yield
        # The launcher kills the other ranks soon after one has exited, so all of them wait.
        ranks.from_rank_zero(lambda: _finish(run))
    except Stopped:
        if mirror:  # In the training loop, the snapshot has waited already.
            mirror.wait(is_urgent=True)
        raise
    except Exception as error:
        if mirror and restored and not mirror.has_begun and isinstance(error, InputError):
            _discard(restored, run)
            raise InputError(
                f"{error}\nThe run came from {mirror.location}, and {run.store.run} is empty "
                "again. If that is the mirror of another run, choose another checkpoint.mirror."
            ) from None
        run.wait_for_mirror()
        raise
    finally:
        if mirror:
            mirror.close()


def _attach(recipe: Recipe, run: OpenRun, resume_from: int | None) -> list[Path]:
    """Give the run its mirror. Return what was downloaded, if that is all that the run has."""
    settings, out = recipe.checkpoint, run.store.run
    location = Location(str(settings.mirror))
    if location.local_path and real_path(location.local_path).is_relative_to(real_path(out)):
        raise recipe.error("checkpoint.mirror", f"it would be lost with {out}. Choose another.")
    restored = []
    if restore.has_trained(run.store):
        try:
            _reconcile(run, location, resume_from)
        except OSError as error:
            log.warning("cannot read the mirror (%s). The run resumes from %s.", error, out)
    else:
        restored = _start_from_mirror(recipe, run, location, resume_from)
    run.mirror = Mirror(out, location, settings.mirror_timeout.seconds)
    return restored


def _start_from_mirror(
    recipe: Recipe, run: OpenRun, location: Location, resume_from: int | None
) -> list[Path]:
    """Only the mirror can say whether this is a new run, so without an answer nothing starts."""
    pauses = iter(_RETRY_PAUSES)
    while True:
        try:
            return _reconcile(run, location, resume_from)
        except FileNotFoundError as error:
            problem = f"{error.filename} is not there. Create its bucket, or correct the name."
            raise recipe.error("checkpoint.mirror", problem) from None
        except StoreError as error:
            if not (pause := next(pauses, None)):
                raise RunError(
                    f"cannot use the mirror ({error}). {run.store.run} has no checkpoint, and the "
                    "run may be in the mirror, so it does not start afresh. Check the network and "
                    "the credentials, and run the same command again."
                ) from None
            time.sleep(pause)


def _reconcile(run: OpenRun, location: Location, resume_from: int | None) -> list[Path]:
    contents = Contents(location)
    contents.refresh()
    refuse_if_in_use = RunFolder(run.store.run).refuse_if_in_use
    restored = restore.reconcile(run.store, contents, resume_from, refuse_if_in_use)
    if not contents.lineage.starts:  # A lack of write access should show before training.
        contents.write_lineage(contents.lineage)
    return restored


def _finish(run: OpenRun) -> None:
    assert run.mirror
    if not run.mirror.has_begun:  # The run was finished already, but its mirror may be behind.
        run.mirror.go_on_from(step_of(run.store.folders()[-1]))
    run.mirror.wake()
    run.mirror.wait()


def _discard(restored: list[Path], run: OpenRun) -> None:
    """Undo a restore, so that the folder is not tied to a run that the user did not mean."""
    for path in (run.store.index.path, *reversed(restored), run.store.run / LINEAGE):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    for name in ("visualdl", "tensorboard", "decoding"):
        if (path := run.store.run / name).is_dir() and not any(path.iterdir()):
            path.rmdir()
