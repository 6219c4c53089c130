"""A forecast as the lines that `train --dry-run` prints."""

import math

from .largest_batch import Basis
from .measuring import Forecast

_LARGEST = {
    Basis.TRIED: "{:g}",
    Basis.AT_LEAST: "at least {:g}",
    Basis.ESTIMATED: "about {:g}, estimated from the free memory",
}


def describe(forecast: Forecast) -> dict[str, str]:
    """Each line by its heading."""
    ranks = len(forecast.host_memory)
    return {
        "Steps": _steps(forecast),
        "Parameters": f"{forecast.parameters} trained, on {ranks} rank(s) of {forecast.device}",
        **_device_memory(forecast),
        "Host memory": _host_memory(forecast.host_memory),
        "Disk for the run": _disk(forecast),
        "Disk for the cache": _size(forecast.cache),
        "Time of a step": _time(forecast),
        "Largest data.batch_seconds": _largest_batch(forecast),
    }


def _steps(forecast: Forecast) -> str:
    last = forecast.last_step
    total = f"as many as {forecast.recipe.train.stop} allow" if last is None else f"{last:,}"
    done = f"; {forecast.first_step:,} are done" if forecast.first_step else ""
    return f"{total}, with {forecast.steps_per_epoch:,} in an epoch{done}"


def _device_memory(forecast: Forecast) -> dict[str, str]:
    memory = forecast.device_memory
    return {"Device memory": f"{_size(memory.peak)} of {_size(memory.total)}"} if memory else {}


def _host_memory(by_rank: list[int]) -> str:
    first, *others = by_rank
    if not others:
        return _size(first)
    return f"{_size(first)} on rank 0, and {_size(max(others))} on each other rank"


def _disk(forecast: Forecast) -> str:
    sizes = forecast.sizes
    count = forecast.most_checkpoints
    once = sizes.frozen + sizes.bundle
    total = "no limit" if count is None else f"up to {_size(count * sizes.checkpoint + once)}"
    frozen = f", {_size(sizes.frozen)} of frozen weights" if sizes.frozen else ""
    return (
        f"{total} ({count or 'all kept'} checkpoints of {_size(sizes.checkpoint)}{frozen}, and a "
        f"bundle of {_size(sizes.bundle)}); {_size(forecast.free_disk)} is free"
    )


def _time(forecast: Forecast) -> str:
    step = f"{forecast.step_seconds:.3g} s"
    if forecast.last_step is None:
        return step
    minutes = max(0, forecast.last_step - forecast.first_step) * forecast.step_seconds / 60
    rest = f"{math.ceil(minutes)} minute(s)" if minutes < 120 else f"{minutes / 60:,.1f} hours"
    return f"{step}, so {rest} to go, without validation and saving"


def _largest_batch(forecast: Forecast) -> str:
    largest = forecast.largest_batch
    text = _LARGEST[largest.basis].format(largest.seconds)
    split = f", so a microbatch is split into {forecast.parts} parts" if forecast.parts > 1 else ""
    return f"{text}; the recipe has {forecast.recipe.data.batch_seconds:g}{split}"


def _size(size: int) -> str:
    """In the units of the log's figures, where a MB is 1024 kB."""
    value = size / 1024
    for unit in ("kB", "MB", "GB"):
        if value < 1000:
            return f"{value:.1f} {unit}"
        value /= 1024
    return f"{value:,.1f} TB"
