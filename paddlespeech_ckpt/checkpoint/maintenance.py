"""Verifies, prunes and imports a run's checkpoints from outside its training process."""

from dataclasses import dataclass
from pathlib import Path

from ..errors import DamageError, InputError
from ..files import clear_leftovers, real_path
from ..terminal import log
from . import folder, paddlespeech
from .folder import Record
from .live import VanishedError, retrying
from .retention import Retention
from .store import Store


@dataclass(frozen=True)
class Health:
    path: Path
    problem: str | None
    has_vanished: bool = False  # it was pruned or replaced while it was read


def open_store(path: Path) -> Store:
    """The store of a run, named by the run's folder or by its `checkpoints/`."""
    store = Store(path.parent if path.name == "checkpoints" and path.is_dir() else path)
    if store.folders():
        return store
    if paddlespeech.find(store.path):
        raise InputError(f"{path} was written by PaddleSpeech. Convert it with 'ckpt import'.")
    problem = "it has no checkpoints" if path.exists() else "there is no such folder"
    raise InputError(f"{path}: {problem}. Name the folder that 'train --out' wrote.")


def examine(path: Path, weights_only: bool = False) -> Health:
    """Verify one checkpoint or bundle, and return the result instead of raising for damage."""
    try:
        folder.verify(path, weights_only)
    except DamageError as error:
        return Health(path, str(error), isinstance(error, VanishedError))
    return Health(path, None)


@retrying
def examine_all(path: Path) -> list[Health]:
    """The health of a checkpoint or a bundle, or of all that a run holds. The run may be live."""
    paths = [path] if folder.is_checkpoint(path) else open_store(path).folders()
    if folder.is_checkpoint(path / "model"):
        paths.append(path / "model")
    healths = [examine(checkpoint) for checkpoint in paths]
    if all(health.has_vanished for health in healths):
        raise VanishedError(healths[0].problem if healths else f"{path} is empty")
    return [health for health in healths if not health.has_vanished]


def sound_records(store: Store, weights_only: bool = False) -> list[Record]:
    """The records of the checkpoints that verify, oldest first. Reads every byte."""
    sound = []
    vanished = None
    for record in store.records():
        health = examine(store.path / record.name, weights_only)
        if health.has_vanished:
            vanished = health.problem
        elif health.problem:
            log.warning("skipping a damaged checkpoint: %s.", health.problem)
        else:
            sound.append(record)
    if vanished and not sound:
        raise VanishedError(vanished)
    return sound


@retrying
def surplus(store: Store, retention: Retention) -> list[Record]:
    """Return the records that pruning would remove. Damaged ones are not counted or removed."""
    records = sound_records(store)
    kept = retention.keep(records)
    return [record for record in records if record.iteration not in kept]


def import_run(source: Path, store: Store) -> list[Record]:
    """Convert one of PaddleSpeech's files, or all in a run, leaving them as they are."""
    paths = paddlespeech.find(source / "checkpoints") or paddlespeech.find(source)
    if source.is_file():
        paths = [source]
    if not paths:
        raise InputError(f"{source}: found no snapshot_iter_N.pdz or N.pdparams. Check the path.")
    with store.owned():
        if store.folders():
            raise InputError(f"{store.run} has checkpoints already. Choose another --out.")
        for path in paths:
            try:
                store.commit(paddlespeech.read(path))
            except DamageError as error:
                if path == paths[-1] and not store.folders():
                    raise
                log.warning("skipping a damaged checkpoint: %s.", error)
        return store.records()


def refuse_to_overwrite(path: Path) -> None:
    """Accept only a new name or an empty folder, and clear what a killed writer has left there."""
    clear_leftovers(real_path(path).parent)
    clear_leftovers(path)
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} exists already. Choose a new name or an empty folder for --out.")
