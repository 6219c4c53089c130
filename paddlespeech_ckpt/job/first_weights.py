"""A run's networks, and the weights that they start from."""

from pathlib import Path
from typing import Any

from ..devices import randomness
from ..devices.weights import assign, weights_of
from ..distributed import ranks
from ..distributed.shared_array import SharedArray
from ..inference import bundle
from ..inference.pretrained_models import load_pretrained_weights
from ..process.environment import world_size
from ..tasks.base import Task
from ..terminal import log
from . import fine_tuning


def build_models(task: Task) -> dict[str, Any]:
    """The task's networks with fresh weights, by their names in a checkpoint. The first ships."""
    randomness.reseed(task.recipe.seed, "weights")
    return {task.network_name: task.build_model(), **task.auxiliary_networks()}


def initial_models(task: Task, init_from: Path | None, is_resumed: bool) -> dict[str, Any]:
    """The networks. Those of a resumed run get their weights from its snapshot."""
    models = build_models(task)
    if init_from and is_resumed:
        log.info("The run has a checkpoint of its own, so --init-from is not used.")
    elif init_from:
        source = ranks.from_rank_zero(lambda: bundle.read_all_weights(init_from))
        fine_tuning.initialise(models, task, source, init_from)
    elif task.assets.pretrained_files and not is_resumed:
        network = models[task.network_name]
        ranks.from_rank_zero(lambda: load_pretrained_weights(task, network))
    return models


def share_weights(models: dict[str, Any]) -> None:
    """Give every rank the weights of rank zero. Other hardware may draw other first weights."""
    if world_size() == 1:
        return
    for model in models.values():
        for tensor in weights_of(model).values():  # one at a time, so that no rank needs a copy
            assign(tensor, SharedArray(tensor.numpy()))
