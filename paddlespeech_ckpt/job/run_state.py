"""The recipe and the history that a run trains by, and that each checkpoint stores."""

import dataclasses
import json

from ..checkpoint.retention import Retention
from ..checkpoint.run_folder import CONFIG
from ..schema import Recipe
from .resume.history import HISTORY, RunHistory
from .resume.stored_values import ORIGINS, origins_of


@dataclasses.dataclass
class RunState:
    """While the run trains, only a time budget changes these, when it has become steps."""

    recipe: Recipe
    history: RunHistory

    def retention(self) -> Retention:
        retention = self.recipe.checkpoint.retention()
        return dataclasses.replace(retention, ranked_after=self.history.dev_changed_at)

    def files(self) -> dict[str, bytes]:
        return {
            CONFIG: self.recipe.as_yaml().encode(),
            ORIGINS: json.dumps(origins_of(self.recipe)).encode(),
            HISTORY: self.history.model_dump_json().encode(),
        }
