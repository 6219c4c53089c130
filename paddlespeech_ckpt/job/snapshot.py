"""Lets a snapshot's copy run beside the next forward and backward pass."""

from typing import Any

from paddle.base.framework import EagerParamBase

from ..checkpoint.folder import TRAINER
from ..recipe.task_lookup import TASKS
from ..tasks.base import Task
from ..training.extensions.ema import EMA
from ..training.extensions.snapshot import Snapshot
from ..training.state.layout import Layout
from ..training.step.updater import RecipeUpdater


def overlap_copy(snapshot: Snapshot, updater: RecipeUpdater, task: Task, own: list[Any]) -> None:
    """Copy in the background what only the optimizer, and the extensions after it, change.

    That is the trained weights, their moving average and the optimizers' state. Everything else is
    copied at once, because a forward pass may change it, as it does BatchNorm's statistics.

    Args:
        snapshot: The run's snapshot.
        updater: It will wait for the copy before its optimizers step.
        task: A user's task may change weights inside its loss, so its weights are copied at once.
        own: The task's extensions. One that runs after the snapshot could change anything.
    """
    if any(getattr(extension, "priority", 0) < snapshot.priority for extension in own):
        return
    is_built_in = task.recipe.task in TASKS
    optimizers = tuple(f"{name}_optimizer/" for name in updater.optimizers)
    average = f"{TRAINER}/extensions/{EMA.name}/"
    buffers = {id(buffer) for model in updater.models.values() for buffer in model.buffers()}

    def can_wait(path: str, tensor: Any) -> bool:
        if isinstance(tensor, EagerParamBase):
            return is_built_in and not tensor.stop_gradient
        # The moving average holds a model's buffers themselves, not averages of them.
        return path.startswith((*optimizers, average)) and id(tensor) not in buffers

    snapshot.is_copied_later = can_wait
    updater.before_optimizer = snapshot.wait_for_copy
    if is_built_in:  # A user's layer may have a `state_dict` that makes new tensors.
        snapshot.layout = Layout(updater)
