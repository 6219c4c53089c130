"""`train --find-lr` from top to bottom."""

import json
import shlex

from ...process.environment import rank
from ...schema import Recipe
from ...terminal import log, say
from ...training.optimizers.settings import OptimizerSettings
from ..train import Options
from . import plots
from .sweep import Sweep
from .trials import Trials


def find_rate(given: Recipe, options: Options, steps: int) -> None:
    """Print the sweep and its suggestion. The picture goes beside the run, and nothing into it."""
    trials = Trials(given, options.init_from, steps)
    log.info("Trying %d steps at the rate 0, and then at each of several rates.", steps)
    sweep = Sweep(trials.losses_at, given.optimizer.lr)
    if rank() != 0:
        return
    for line in plots.bars(sweep):
        say(line)
    if rate := sweep.suggestion():
        good = sweep.good_rates()
        if len(good) > 2:
            say(
                f"The rates from {good[0]:g} to {good[-1]:g} do equally well in {steps} steps, so "
                f"this is rough. --find-lr {steps * 4} may tell them apart."
            )
        say(f"Suggested: {overrides_for(rate, given.optimizer)}")
    else:
        say(f"No suggestion: {sweep.why_nothing()}")
    if sweep.losses():
        run = options.out.resolve()
        picture = run.parent / f"{run.name}.lr.png"
        plots.write_picture(sweep, picture)
        say(f"Plot: {picture}")


def overrides_for(rate: float, optimizer: OptimizerSettings) -> str:
    """The flags that give `rate`, and the groups the rates that they had in its trial."""
    flags = f"--set optimizer.lr={rate:g}"
    if not optimizer.groups:
        return flags
    groups = [
        {"layers": group.layers, "lr": float(f"{group.lr * rate / optimizer.lr:.3g}")}
        for group in optimizer.groups
    ]
    return f"{flags} --set {shlex.quote(f'optimizer.groups={json.dumps(groups)}')}"
