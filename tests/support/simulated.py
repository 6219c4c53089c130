"""Running functions and recipes on the simulated device of `tests/support/device`."""

from paddlespeech_ckpt.devices.device import activate

from . import device, runs
from .processes import command, on_ranks


def call(function, *arguments, ranks=1, **settings):
    """Call a function with the device active, and fail if it does. It gives each rank's result."""
    ended = on_ranks(ranks, _activated, function, *arguments, env=device.environment(**settings))
    return [process.expect(0) for process in ended]


def _activated(function, *arguments):
    activate("auto")
    function(*arguments)


def train(recipe, out, *overrides, ranks=1, faults=None, env=None, **settings):
    """Each rank's result. `settings` are those of `device.environment`."""
    arguments = runs.train_arguments(recipe, out, "train.device=auto", *overrides)
    variables = device.environment(**settings) | (env or {})
    return on_ranks(ranks, command, *arguments, faults=faults, env=variables)


def expect(ended, code=0):
    """Check the exit code of every rank, and return the first rank's result."""
    for process in ended:
        process.expect(code)
    return ended[0]
