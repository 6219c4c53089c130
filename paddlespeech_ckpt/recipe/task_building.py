"""Joins the task that a recipe names with the model that its `model:` section chooses."""

import dataclasses

from ..assets import Assets
from ..config.section import Section
from ..decoding.settings import SegmentKeys
from ..models.table import MODELS, OWN_MODELS
from ..process.environment import import_paddle
from ..schema import Recipe
from ..tasks.asr import AsrTask
from ..tasks.base import Task
from ..tasks.spec import ModelSpec, any_length
from ..tokenizers.table import NoTokenizer
from .task_lookup import find_task


def spec_for(task_class: type[Task], settings: Section) -> ModelSpec:
    """Return the row for the `settings` under `model:`, with what `task_class` adds to it."""
    rows = [row for row in MODELS.values() if isinstance(settings, row.settings)]
    row = rows[0] if rows else _row_of_own_model(task_class)
    has_own_data = task_class.Data not in (Task.Data, OWN_MODELS[task_class.kind].data)
    return dataclasses.replace(
        row,
        data=task_class.Data if has_own_data else row.data,
        sections={**row.sections, **task_class.extra_sections},
    )


def create_task(
    recipe: Recipe,
    assets: Assets,
    with_network: bool = True,
    task_class: type[Task] | None = None,
) -> Task:
    """Return a recipe's task.

    A recipe chooses two classes: `task:` names one, and `model.name` the one in its row. Both
    derive from the same kind of task, and the result derives from both. For `task: my:Mine` and
    `model: {name: conformer}`, Python looks for a method in this order:

        Mine, ConformerTask, JointTask, CtcTask, AsrTask, Task

    So the user's methods win, and their `super().loss(...)` is the Conformer's.

    Args:
        recipe: the task's.
        assets: its frontend, tokenizer and speakers.
        with_network: False leaves out the row's class, which imports Paddle. Such a task can
            screen data and serve an ONNX export, but cannot build or train a model.
        task_class: in place of the class that the recipe names.
    """
    named = task_class or find_task(recipe.document)
    spec = spec_for(named, recipe.model)
    bases: tuple[type[Task], ...] = (named,)
    if with_network and spec.task_class:
        import_paddle()  # The row's module would import it without tuning it for this CPU.
        of_row = spec.import_model()
        if not isinstance(of_row, type):
            of_row = of_row(recipe, assets)
        bases = (of_row,) if issubclass(of_row, named) else (named, of_row)
    joined: type[Task] = type(bases[0].__name__, bases, {"model_spec": spec})
    return joined.create(recipe, assets)


def _row_of_own_model(task_class: type[Task]) -> ModelSpec:
    row = OWN_MODELS[task_class.kind]
    if not task_class.needs_text:
        row = dataclasses.replace(row, tokenizer=NoTokenizer)
    has_own_loss = task_class.loss is not Task.loss
    if issubclass(task_class, AsrTask) and has_own_loss and task_class.has_own_decode():
        # It is no CTC network, so CTC's rule for lengths and its search do not apply.
        return dataclasses.replace(
            row, task_class="", length_rule=any_length, sections={"decode": SegmentKeys}
        )
    return row
