"""Runs updaters that derive from PaddleSpeech's own classes, without importing PaddleSpeech."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ...terminal import log
from ..updater import UpdaterBase
from .updater import StandardUpdater

_REPLACEMENTS = {
    "paddlespeech.t2s.training.updaters.standard_updater.StandardUpdater": StandardUpdater,
    "paddlespeech.t2s.training.updater.UpdaterBase": UpdaterBase,
}


def adopt(updater: Any) -> None:
    """Put our base class in front of PaddleSpeech's in the class of `updater`, if it has one.

    The updater keeps its attributes and the methods that its own class defines, such as
    `update_core`. What it inherited (reading, counting, saving and restoring) becomes ours.
    """
    if isinstance(updater, UpdaterBase):
        return
    own = type(updater)
    for theirs in own.__mro__:
        if ours := _REPLACEMENTS.get(f"{theirs.__module__}.{theirs.__qualname__}"):
            base = type(theirs.__name__, (ours, theirs), {})
            updater.__class__ = base if own is theirs else type(own.__name__, (own, base), {})
            return


@contextmanager
def logging_to_worker_file(updater: Any) -> Iterator[None]:
    """Also write our log to `worker_N.log`, which PaddleSpeech's updaters open as `filehandler`."""
    handler = getattr(updater, "filehandler", None)
    if not isinstance(handler, logging.Handler):
        yield
        return
    # The evaluator adds the same file to the same logger, so its lines would be written twice.
    logger = getattr(updater, "logger", None)
    if isinstance(logger, logging.Logger):
        logger.removeHandler(handler)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
