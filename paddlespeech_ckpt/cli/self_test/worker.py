"""Runs several trainings in one process, so that Paddle is imported once for all of them.

Each argument is the JSON of a `Training`.
"""

import json
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

from ...process.environment import import_paddle
from ...recipe.loading import load_recipe
from ...terminal import log, screen


@dataclass(frozen=True)
class Training:
    """The arguments of one `train` command."""

    recipe: str
    out: str
    overrides: list[str] = field(default_factory=list)
    init_from: str | None = None
    profiler_options: str | None = None


def main(arguments: list[str]) -> None:
    import_paddle()
    from ...job.train import Job, Options

    log.addHandler(screen)
    log.propagate = False
    for argument in arguments:
        training = Training(**json.loads(argument))
        init_from = Path(training.init_from) if training.init_from else None
        options = Options(
            Path(training.out), time.monotonic(), init_from, training.profiler_options
        )
        Job(load_recipe(training.recipe, training.overrides), options).execute()


if __name__ == "__main__":
    main(sys.argv[1:])
