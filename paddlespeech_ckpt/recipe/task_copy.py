"""Makes a run's task once more, in a worker process.

A task cannot be pickled: its class is made at run time, and it may hold layers on a device.
"""

import copy
import dataclasses
import logging
import pickle
import warnings
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from .. import user_code
from ..process.environment import import_paddle
from ..schema import Recipe
from ..tasks.base import Task
from .loading import schema_with, stored_task


class TaskCopy:
    """Pickle it, and call it in a process with the same `sys.path`, which then has the task.

    Args:
        recipe: the task's. This process has imported any code that it names, so that is trusted.
        files: those of the task's assets.
    """

    def __init__(self, recipe: Recipe, files: Mapping[str, bytes]) -> None:
        self._own_module = recipe.task.partition(":")[0] if recipe.has_own_task else None
        self._files = dict(files)
        try:  # They stay pickled until the call, since they may import the user's module.
            self._sections = pickle.dumps(dict(recipe))
        except (pickle.PicklingError, AttributeError) as error:
            raise recipe.error(
                "data.workers",
                f"the keys of {recipe.task} cannot be sent to a worker: {error}. Define their "
                "classes at the top of a module or in the task's class, or remove data.workers.",
            ) from error
        # A layer finds its lines with a lambda. The document has noted them, and needs it no more.
        self._document = copy.copy(recipe.document)
        layers = recipe.document.layers
        self._document.layers = [dataclasses.replace(layer, place=str) for layer in layers]

    def __call__(self) -> Task:
        # The training process has given these warnings. Paddle also warns that it finds no GPU.
        logging.disable(logging.WARNING)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                import_paddle()
                return stored_task(self._recipe(), self._files)
        finally:
            logging.disable(logging.NOTSET)

    def _recipe(self) -> Recipe:
        if self._own_module:
            user_code.register(self._own_module)
            import_module(self._own_module)
        sections = pickle.loads(self._sections)
        added: list[Any] = [
            (name, type(sections[name])) for name in sections if name not in Recipe.model_fields
        ]
        recipe = schema_with(*added).model_construct(**sections)
        recipe._document = self._document
        return recipe
