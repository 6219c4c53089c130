"""What can be done to a run's checkpoints from outside its training."""

from dataclasses import dataclass
from pathlib import Path

from ..errors import DamageError, InputError
from ..terminal import log
from . import folder, paddlespeech
from .folder import Record
from .retention import Retention
from .store import Store


@dataclass(frozen=True)
class Health:
    path: Path
    problem: str | None


def open_store(path: Path) -> Store:
    """The store of a run, named by the run's folder or by its `checkpoints/`."""
    store = Store(path.parent if path.name == "checkpoints" and path.is_dir() else path)
    if store.folders():
        return store
    if paddlespeech.find(store.path):
        raise InputError(f"{path} was written by PaddleSpeech. Convert it with 'ckpt import'.")
    problem = "it has no checkpoints" if path.exists() else "there is no such folder"
    raise InputError(f"{path}: {problem}. Name the folder that 'train --out' wrote.")


def examine(path: Path) -> Health:
    try:
        folder.verify(path)
    except DamageError as error:
        return Health(path, str(error))
    return Health(path, None)


def sound_records(store: Store) -> list[Record]:
    """The records of the checkpoints that verify, oldest first. Reads every byte."""
    sound = []
    for record in store.records():
        if problem := examine(store.path / record.name).problem:
            log.warning("passing over a damaged checkpoint: %s.", problem)
        else:
            sound.append(record)
    return sound


def surplus(store: Store, retention: Retention) -> list[Record]:
    """What pruning would remove. A damaged checkpoint neither takes a place nor is removed."""
    records = sound_records(store)
    kept = retention.keep(records)
    return [record for record in records if record.iteration not in kept]


def import_run(source: Path, store: Store) -> list[Record]:
    """Convert one of PaddleSpeech's files, or all in a run, leaving them as they are."""
    paths = paddlespeech.find(source / "checkpoints") or paddlespeech.find(source)
    if source.is_file():
        paths = [source]
    if not paths:
        raise InputError(
            f"{source}: no snapshot_iter_N.pdz or N.pdparams is there. Check the path."
        )
    with store.owned():
        if store.folders():
            raise InputError(f"{store.run} has checkpoints already. Choose another --out.")
        for path in paths:
            try:
                store.commit(paddlespeech.read(path))
            except DamageError as error:
                if path == paths[-1] and not store.folders():
                    raise
                log.warning("passing over a damaged checkpoint: %s.", error)
        return store.records()


def refuse_to_overwrite(path: Path) -> None:
    if path.exists() and (path.is_file() or any(path.iterdir())):
        raise InputError(f"{path} exists already. Remove it, or choose another --out.")
