"""The bundle: a model's weights, recipe, tokens and statistics, complete by itself."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ..checkpoint import folder
from ..checkpoint.average import read_weights
from ..checkpoint.folder import Checkpoint
from ..checkpoint.live import VanishedError, retrying
from ..checkpoint.maintenance import examine
from ..checkpoint.retention import Retention, trusted
from ..checkpoint.run_folder import RunFolder
from ..checkpoint.store import Store
from ..errors import DamageError, InputError
from ..pretrained.paddlespeech.source import is_paddlespeech_model
from ..pretrained.piper.source import is_piper_voice
from ..pretrained.settings import open_named
from ..process.environment import import_paddle
from ..recipe.loading import CONFIG, stored_recipe, stored_task
from ..tasks.base import Task
from ..terminal import log
from .onnx_folder import is_onnx_export
from .pretrained_models import (
    leaves_fresh_weights,
    load_pretrained_weights,
    names_a_pretrained_model,
    untuned_task,
)


@retrying
def best_or_latest(store: Store, ranking: Retention) -> tuple[Path, str]:
    """The best checkpoint whose weights verify, else the latest, and which of the two it is.

    One that was saved while training diverged is chosen only if there is no other.
    """
    records = store.records()
    healthy = trusted(records)
    best = ranking.best_of(healthy)
    candidates = {record.name: record for record in (*best, *healthy[::-1], *records[::-1])}
    for name, record in candidates.items():
        health = examine(store.path / name, weights_only=True)
        if health.has_vanished:
            raise VanishedError(health.problem)
        if health.problem:
            log.warning("skipping a damaged checkpoint: %s.", health.problem)
            continue
        if record in best:
            return health.path, f"best by {ranking.metric}"
        if record not in healthy:
            log.warning("no healthy checkpoint is left, and the weights of %s may be ruined.", name)
        elif records[-1].is_suspect:
            return health.path, "latest healthy one"
        return health.path, "latest"
    raise InputError(f"{store.run} has no sound checkpoint yet. Let it train for longer.")


def locate(path: Path) -> Path:
    """The folder that holds the model of a bundle, a checkpoint or a run."""
    if folder.is_checkpoint(path):
        return path
    is_foreign = is_paddlespeech_model(path) or is_piper_voice(str(path))
    if is_foreign and not is_onnx_export(path) and names_a_pretrained_model(path):
        raise InputError(
            f"{path} is a model of the type '{open_named(str(path)).model_type}', not a bundle "
            "or a run. To fine-tune it, name it in model.pretrained."
        )
    if is_onnx_export(path):
        raise InputError(
            f"{path} is an ONNX export, which only 'transcribe', 'synthesize' and 'evaluate' "
            "take. Name the run or the bundle that it was made from."
        )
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


@retrying
def read_bundle(path: Path) -> Checkpoint:
    """The model of a bundle, a checkpoint or a run, with the files that it needs."""
    return _read_located(locate(path))


def _read_located(location: Path) -> Checkpoint:
    try:
        bundle = main_weights(read_weights(location))
    except VanishedError:
        raise
    except DamageError as error:
        raise InputError(f"the model is damaged: {error}. Copy or export it again.") from None
    if location.absolute().parent.name == "checkpoints":
        bundle.files |= RunFolder(location.absolute().parents[1]).decoding_files()
    return bundle


@retrying
def read_with_optimizer(path: Path) -> Checkpoint:
    """The model of `read_bundle`, with the rest of its step's state if the run still has that."""
    model, source = _read_with_source(path)
    return Checkpoint.of(model.record, folder.read(source).state() | model.state(), model.files)


@retrying
def read_all_weights(path: Path) -> Checkpoint:
    """The model of `read_bundle`, then the models that helped to train it if the run has them.

    The optimizer's files are not read, so they may be damaged or missing.
    """
    model, source = _read_with_source(path)
    try:
        helpers = folder.read(source, weights_only=True).trained_weights()
    except VanishedError:
        raise
    except DamageError as error:
        log.warning("skipping a damaged checkpoint: %s. Only the bundle is used.", error)
        return model
    return Checkpoint.of(model.record, helpers | model.state(), model.files)


def _read_with_source(path: Path) -> tuple[Checkpoint, Path]:
    """The model, and the folder that has the most of its step's state."""
    location = locate(path)
    model = _read_located(location)
    step = Store(path).path / model.record.name
    return model, step if step.is_dir() else location


def main_weights(weights: Checkpoint) -> Checkpoint:
    """Without the models that only helped to train the first, such as a discriminator."""
    if CONFIG not in weights.files:
        return weights
    name, state = next(iter(weights.state().items()))
    return Checkpoint.of(weights.record, {name: state}, weights.files)


def load_into(model: Any, bundle: Checkpoint) -> None:
    from ..devices.weights import load_weights

    load_weights(model, bundle.models()[0])


@retrying
def open_model(
    path: Path, device: str = "auto", dtype: str = "float32", overrides: Sequence[str] = ()
) -> tuple[Task, Any]:
    """A stored model, in evaluation mode, and its task. Makes `device` Paddle's current one."""
    if not names_a_pretrained_model(path):
        return build_from(read_bundle(path), path, device, dtype, overrides)
    task = untuned_task(str(path), overrides)
    load = functools.partial(load_pretrained_weights, task)
    return task, _build(task, device, dtype, load, lambda: leaves_fresh_weights(task))


def build_from(
    bundle: Checkpoint,
    path: Path,
    device: str = "auto",
    dtype: str = "float32",
    overrides: Sequence[str] = (),
) -> tuple[Task, Any]:
    """`open_model` for a bundle that has been read from `path` already."""
    task = task_of(bundle, path, overrides)
    model = _build(task, device, dtype, lambda model: load_into(model, bundle))
    task.check_opened(path, bundle.record.iteration)
    return task, model


def task_of(bundle: Checkpoint, path: Path, overrides: Sequence[str] = ()) -> Task:
    """The task of a bundle that has been read from `path`."""
    if CONFIG not in bundle.files:
        raise InputError(f"{path} was trained by a script, not a recipe. Load it with that script.")
    return stored_task(stored_recipe(bundle.files, path, overrides), bundle.files)


def _build(
    task: Task,
    device: str,
    dtype: str,
    load: Callable[[Any], None],
    needs_fresh_weights: Callable[[], bool] = lambda: False,
) -> Any:
    import_paddle()
    from ..devices.device import activate, default_dtype, refusing_too_large_model
    from ..devices.weights import build_for_loading, can_skip_drawing

    place = activate(device)
    dtypes = ("float32", "float64", *(("float16", "bfloat16") if place.is_accelerator else ()))
    if dtype not in dtypes:
        raise InputError(f"on {place}, dtype is one of {', '.join(dtypes)}, not '{dtype}'.")
    task.check()
    is_drawn = not can_skip_drawing(task.build_model) or needs_fresh_weights()
    with refusing_too_large_model():
        with default_dtype(dtype):  # Layer.to(dtype) fails on a GRU
            model = task.build_model() if is_drawn else build_for_loading(task.build_model)
        model.eval()
        load(model)
    return model
