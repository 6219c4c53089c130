"""The sizes of what a run keeps: its state, its checkpoints and its bundle."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import paddle

from ...checkpoint.retention import ALL
from ...devices.weights import weights_of
from ...schema import Recipe
from ..assembly import Assembly
from ..setup import Setup

_FP32_BYTES = 4


@dataclass(frozen=True)
class Sizes:
    """In bytes, and for all ranks together."""

    state: int  # of the optimizers and the moving average
    checkpoint: int  # without the frozen weights
    frozen: int  # stored once for the run
    bundle: int


def sizes_of(assembly: Assembly, setup: Setup) -> Sizes:
    """The sizes for the networks of `assembly`. Checkpoints and bundles hold fp32."""
    recipe = setup.task.recipe
    models = assembly.updater.models.values()
    weights = [tensor for model in models for tensor in weights_of(model).values()]
    trained = [tensor for tensor in weights if not tensor.stop_gradient]
    frozen = _bytes_of(assembly.updater.frozen_parameters)
    state = sum(recipe.optimizer.stored_tensors(tensor) * _bytes_of([tensor]) for tensor in trained)
    if recipe.train.ema:
        state += _bytes_of(trained)
    files = sum(map(len, setup.files.values()))
    decoding_files = sum(map(len, setup.decoding_files.values()))
    checkpoint = _bytes_of(weights) - frozen + state
    if recipe.checkpoint.pdz:
        checkpoint += checkpoint + frozen
    return Sizes(
        state=state,
        checkpoint=checkpoint + files,
        frozen=frozen,
        bundle=_bytes_of(weights_of(assembly.model).values()) + files + decoding_files,
    )


def _bytes_of(tensors: Iterable[paddle.Tensor]) -> int:
    return _FP32_BYTES * sum(math.prod(tensor.shape) for tensor in tensors)


def most_checkpoints(recipe: Recipe, last_step: int | None, steps_per_epoch: int) -> int | None:
    """How many checkpoints may lie on the disk at once. None if no limit is known."""
    settings = recipe.checkpoint
    if ALL in (settings.keep_latest, settings.keep_best):
        return None
    milestones = 0
    if settings.keep_every and settings.keep_every.count:
        if last_step is None:
            return None
        milestones = last_step // settings.keep_every.steps(steps_per_epoch)
    # The last healthy one stays beside the newest, and a save is complete before any is pruned.
    count = max(settings.keep_latest, 2) + 1 + settings.keep_best + milestones
    return min(count, last_step or count)
