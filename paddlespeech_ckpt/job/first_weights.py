"""A run's networks, and the weights that they start from."""

from pathlib import Path
from typing import Any

from ..devices import host_memory, randomness
from ..devices.weights import assign, build_for_loading, can_skip_drawing, weights_of
from ..distributed import ranks
from ..distributed.shared_array import SharedArray
from ..inference import bundle
from ..inference.pretrained_models import leaves_fresh_weights, load_pretrained_weights
from ..process.environment import world_size
from ..tasks.base import Task
from ..tasks.named_rows import changed_tables
from ..terminal import log
from . import fine_tuning


def build_models(task: Task, are_replaced: bool = False) -> dict[str, Any]:
    """The task's networks with fresh weights, by their names in a checkpoint. The first ships.

    `are_replaced` says that all weights of the first will be loaded, and need not be drawn.
    """
    randomness.reseed(task.recipe.seed, "weights")
    # The weights of other networks depend on what was drawn before them.
    is_alone = type(task).auxiliary_networks is Task.auxiliary_networks
    first = build_for_loading(task.build_model) if are_replaced and is_alone else task.build_model()
    return {task.network_name: first, **task.auxiliary_networks()}


def initial_models(task: Task, init_from: Path | None, is_resumed: bool) -> dict[str, Any]:
    """The networks. Only rank zero loads weights, which `share_weights` then passes on.

    Those of a resumed run get their weights from its snapshot.
    """
    if is_resumed:
        if init_from:
            log.info("The run has a checkpoint of its own, so --init-from is not used.")
        return build_models(task, are_replaced=True)
    if init_from:
        return _from_other_model(task, init_from)
    if task.assets.pretrained_files:
        return _from_pretrained_model(task)
    return build_models(task)


def _from_other_model(task: Task, path: Path) -> dict[str, Any]:
    source: Any = ranks.each(ranks.rank_zero_only(lambda: bundle.read_all_weights(path)))
    has_new_rows = ranks.from_rank_zero(lambda: bool(changed_tables(source.files, task)))
    models = build_models(task, are_replaced=not has_new_rows)
    ranks.from_rank_zero(lambda: fine_tuning.initialise(models, task, source, path))
    return models


def _from_pretrained_model(task: Task) -> dict[str, Any]:
    can_skip = can_skip_drawing(task.build_model)
    are_replaced = can_skip and not ranks.from_rank_zero(lambda: leaves_fresh_weights(task))
    models = build_models(task, are_replaced)
    ranks.from_rank_zero(lambda: load_pretrained_weights(task, models[task.network_name]))
    return models


def share_weights(models: dict[str, Any]) -> None:
    """Give every rank the weights of rank zero. Other hardware may draw other first weights."""
    if world_size() == 1:
        return
    for model in models.values():
        for tensor in weights_of(model).values():  # one at a time, so that no rank needs a copy
            own = host_memory.view(tensor) if host_memory.can_view(tensor) else tensor.numpy()
            assign(tensor, SharedArray(own))
