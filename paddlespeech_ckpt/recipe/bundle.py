"""The bundle: a model's weights, recipe, tokens and statistics, complete by itself."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..checkpoint import folder
from ..checkpoint.average import read_weights
from ..checkpoint.folder import Checkpoint
from ..checkpoint.maintenance import examine
from ..checkpoint.retention import Retention
from ..checkpoint.store import Store
from ..errors import DamageError, InputError
from ..runtime.environment import import_paddle
from ..tasks.base import Task
from ..terminal import log
from .loading import CONFIG, stored_task
from .run_folder import RunFolder


def best_or_latest(store: Store, ranking: Retention) -> tuple[Path, str]:
    """The best checkpoint that verifies, else the latest that does, and which of the two it is."""
    records = store.records()
    best = ranking.best_of(records)
    for record in (*best, *reversed(records)):
        if problem := examine(store.path / record.name).problem:
            log.warning("passing over a damaged checkpoint: %s.", problem)
            continue
        return store.path / record.name, f"best by {ranking.metric}" if record in best else "latest"
    raise InputError(f"{store.run} has no sound checkpoint yet. Let it train for longer.")


def locate(path: Path) -> Path:
    """The folder that holds the model of a bundle, a checkpoint or a run."""
    if folder.is_checkpoint(path):
        return path
    run = RunFolder(path)
    if run.final_results():
        return run.bundle
    if not run.store.path.is_dir():
        problem = (
            "this is neither a bundle nor a run" if path.exists() else "there is no such folder"
        )
        raise InputError(f"{path}: {problem}. Name the folder that 'train --out' wrote.")
    chosen, why = best_or_latest(run.store, run.store.retention())
    log.info("%s is not finished; using its checkpoint %s, the %s.", path, chosen.name, why)
    return chosen


def read_bundle(path: Path) -> Checkpoint:
    location = locate(path)
    try:
        bundle = product_of(read_weights(location))
    except DamageError as error:
        raise InputError(f"the model is damaged: {error}. Copy or export it again.") from None
    if location.absolute().parent.name == "checkpoints":
        bundle.files |= RunFolder(location.absolute().parents[1]).inference_files()
    return bundle


def read_with_optimizer(path: Path) -> Checkpoint:
    """The model of `read_bundle`, with the rest of its step's state if the run still has that."""
    model = read_bundle(location := locate(path))
    if not (source := Store(path).path / model.record.name).is_dir():
        source = location
    return Checkpoint.of(model.record, folder.read(source).state() | model.state(), model.files)


def product_of(weights: Checkpoint) -> Checkpoint:
    """Without the models that only helped to train the first, such as a discriminator."""
    if CONFIG not in weights.files:
        return weights
    name, state = next(iter(weights.state().items()))
    return Checkpoint.of(weights.record, {name: state}, weights.files)


def load_into(model: Any, bundle: Checkpoint) -> None:
    from ..runtime.weights import load_weights

    load_weights(model, bundle.models()[0])


def open_model(
    path: Path, device: str = "auto", dtype: str = "float32", overrides: Sequence[str] = ()
) -> tuple[Task, Any]:
    """A stored model, in evaluation mode, and its task. Makes `device` Paddle's current one."""
    bundle = read_bundle(path)
    if CONFIG not in bundle.files:
        raise InputError(f"{path} was trained by a script, not a recipe. Load it with that script.")
    task = stored_task(bundle.files, path, overrides)
    task.load_inference_files(bundle.files)
    import_paddle()
    from ..runtime.device import activate, default_dtype

    place = activate(device)
    dtypes = ("float32", "float64", *(("float16", "bfloat16") if place != "cpu" else ()))
    if dtype not in dtypes:
        raise InputError(f"on {place}, dtype is one of {', '.join(dtypes)}, not '{dtype}'.")
    with default_dtype(dtype):  # Layer.to(dtype) fails on a GRU
        model = task.build_model()
    load_into(model, bundle)
    model.eval()
    return task, model


def load_model(path: str | os.PathLike[str], device: str = "auto", dtype: str = "float32") -> Any:
    """The model in a bundle or a run folder, ready to use."""
    task, model = open_model(Path(path), device, dtype)
    return task.for_inference(model)
