"""Loss against rate, for a terminal and as a picture."""

import math
from collections.abc import Iterator
from pathlib import Path

from ...files import replacing
from .sweep import Sweep

_LONGEST_BAR = 40


def bars(sweep: Sweep) -> Iterator[str]:
    """A line for each rate. The bars grow from the lowest loss to the untrained one."""
    losses = {0.0: sweep.untrained_loss} | sweep.losses()
    lowest = min(losses.values())
    extent = sweep.untrained_loss - lowest
    suggested = sweep.suggestion()
    yield f"{'rate':>8}{'loss':>11}"
    for rate, loss in losses.items():
        if math.isinf(loss):
            yield f"{rate:>8g}{'diverged':>11}"
            continue
        share = (loss - lowest) / extent if extent else 1
        bar = "#" * (1 + round(min(share, 1) * (_LONGEST_BAR - 1))) + ">" * (share > 1)
        note = {0.0: " untrained", suggested: " suggested"}.get(rate, "")
        yield f"{rate:>8g}{loss:>11.4g}  {bar}{note}"


def write_picture(sweep: Sweep, path: Path) -> None:
    """A PNG. Its axis ends a little above the untrained loss, so an explosion hides nothing."""
    from matplotlib.figure import Figure

    losses = sweep.losses()
    untrained = sweep.untrained_loss
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    axes.semilogx(list(losses), list(losses.values()), marker="o", label="after a trial")
    axes.axhline(untrained, color="grey", linestyle=":", label="untrained")
    if suggested := sweep.suggestion():
        axes.axvline(suggested, color="green", linestyle="--", label=f"suggested: {suggested:g}")
        lowest = min(losses.values())
        margin = (untrained - lowest) / 10
        axes.set_ylim(lowest - margin, untrained + margin)
    axes.set(xlabel="optimizer.lr", ylabel="loss")
    axes.legend()
    with replacing(path) as file:
        figure.savefig(file, format="png")
