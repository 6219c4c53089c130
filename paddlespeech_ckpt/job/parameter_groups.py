"""Tells the optimizer what it cannot see in a parameter: its own rate, and if it is a table."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from paddle import nn

from ..schema import Recipe
from ..terminal import log
from ..training.optimizers.state import mark_as_table, set_rate_factor
from .fine_tuning import matching_paths


def mark_tables(models: Mapping[str, Any], named_rows: Collection[str]) -> None:
    """Mark the embeddings, and the parameters at the paths `named_rows`, such as output layers."""
    for model in models.values():
        for layer in model.sublayers(include_self=True):
            if isinstance(layer, nn.Embedding):
                mark_as_table(layer.weight)
        for path, parameter in model.named_parameters():
            if path in named_rows:
                mark_as_table(parameter)


def apply_groups(
    models: Mapping[str, Any], recipe: Recipe, frozen: Sequence[Any] = ()
) -> dict[str, float]:
    """Set the rate factors of the parameters. Where several groups match, the last one counts.

    Args:
        models: the networks by name, the main one first. A pattern may leave out its name.
        recipe: has the groups.
        frozen: the parameters that are not trained.

    Returns:
        For each group's name, its rate divided by `optimizer.lr`.
    """
    parameters = {
        f"{name}.{path}": parameter
        for name, model in models.items()
        for path, parameter in model.named_parameters()
    }
    paths = list(parameters)
    main = next(iter(models))
    factors = {}
    frozen_ids = set(map(id, frozen))
    for group in recipe.optimizer.groups:
        factors[group.name] = group.lr / recipe.optimizer.lr
        for pattern in group.layers:
            matches = matching_paths(paths, f"{main}.{pattern}") or matching_paths(paths, pattern)
            if not matches:
                layers = [path.partition(".")[0] for path, _ in models[main].named_parameters()]
                known = ", ".join(dict.fromkeys([*layers, *models]))
                problem = f"'{pattern}' matches nothing in: {known}. Mend it, or set the key to []."
                raise recipe.error("optimizer.groups", problem)
            matches = {path for path in matches if id(parameters[path]) not in frozen_ids}
            if not matches:
                problem = (
                    f"'{pattern}' matches only frozen layers, which do not learn. Take it out, or "
                    "unfreeze them: see train.freeze, train.lora and the model's own keys."
                )
                raise recipe.error("optimizer.groups", problem)
            for path in matches:
                set_rate_factor(parameters[path], factors[group.name])
            log.info("%d tensors match '%s', and learn at %g.", len(matches), pattern, group.lr)
    return factors
