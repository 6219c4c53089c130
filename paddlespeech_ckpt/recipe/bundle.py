"""The bundle: a model's weights, recipe, tokens and statistics, complete by itself."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..checkpoint import folder
from ..checkpoint.average import weights_of
from ..checkpoint.folder import Checkpoint
from ..checkpoint.retention import Retention
from ..checkpoint.store import Store
from ..config.yaml_reader import read_yaml
from ..errors import DamageError, InputError
from ..runtime.environment import import_paddle
from ..tasks.base import Task
from ..terminal import log
from .loading import CONFIG, stored_task
from .run_folder import RunFolder


def ranking_of(run: RunFolder) -> Retention:
    """How a run's recipe ranks and keeps its checkpoints. A script's run has no recipe."""
    if not run.config.exists():
        return Retention(latest=-1)
    keep = read_yaml(run.config)[0]["checkpoint"]
    return Retention(keep["keep_latest"], keep["keep_best"], keep["metric"], keep["mode"])


def best_or_latest(store: Store, ranking: Retention) -> tuple[Path, str]:
    """The best checkpoint that verifies, else the latest that does, and which of the two it is."""
    records = store.records()
    best = ranking.ranked(records)
    for record in (*best, *reversed(records)):
        try:
            folder.verify(store.path / record.name)
        except DamageError as error:
            log.warning("passing over a damaged checkpoint: %s.", error)
            continue
        return store.path / record.name, f"best by {ranking.metric}" if record in best else "latest"
    raise InputError(f"{store.run} has no sound checkpoint yet. Let it train for longer.")


def locate(path: Path) -> Path:
    """The folder that holds the model of a bundle, a checkpoint or a run."""
    if (path / folder.MANIFEST).exists() or (path / folder.WEIGHTS).exists():
        return path
    run = RunFolder(path)
    if run.final_results():
        return run.bundle
    if not run.store.path.is_dir():
        problem = (
            "this is neither a bundle nor a run" if path.exists() else "there is no such folder"
        )
        raise InputError(f"{path}: {problem}. Name the folder that 'train --out' wrote.")
    chosen, why = best_or_latest(run.store, ranking_of(run))
    log.info("%s is not finished; using its checkpoint %s, the %s.", path, chosen.name, why)
    return chosen


def read_bundle(path: Path) -> Checkpoint:
    location = locate(path)
    try:
        return product_of(weights_of(location))
    except DamageError as error:
        raise InputError(f"the model is damaged: {error}. Copy or export it again.") from None


def product_of(weights: Checkpoint) -> Checkpoint:
    """Without the models that only helped to train the first, such as a discriminator."""
    if CONFIG not in weights.files:
        return weights
    name, state = next(iter(weights.state().items()))
    return Checkpoint.of(weights.record, {name: state}, weights.files)


def load_into(model: Any, bundle: Checkpoint) -> None:
    from ..runtime.weights import load_weights

    tensors = next(iter(bundle.state().values()))
    load_weights(model, {name: tensor.value for name, tensor in tensors.items()})


def open_model(
    path: Path, device: str = "auto", dtype: str = "float32", overrides: Sequence[str] = ()
) -> tuple[Task, Any]:
    """A stored model, in evaluation mode, and its task. Makes `device` Paddle's current one."""
    bundle = read_bundle(path)
    if CONFIG not in bundle.files:
        raise InputError(f"{path} was trained by a script, not a recipe. Load it with that script.")
    task = stored_task(bundle.files, path, overrides)
    import_paddle()
    import paddle

    from ..runtime.device import resolve

    paddle.set_device(place := resolve(device))
    dtypes = ("float32", "float64", *(("float16", "bfloat16") if place != "cpu" else ()))
    if dtype not in dtypes:
        raise InputError(f"on {place}, dtype is one of {', '.join(dtypes)}, not '{dtype}'.")
    model = task.build_model()
    load_into(model, bundle)
    if dtype != "float32":
        model.to(dtype=dtype)
    model.eval()
    return task, model


def load_model(path: str | os.PathLike[str], device: str = "auto", dtype: str = "float32") -> Any:
    """The model in a bundle or a run folder, ready to use."""
    task, model = open_model(Path(path), device, dtype)
    return task.for_inference(model)
