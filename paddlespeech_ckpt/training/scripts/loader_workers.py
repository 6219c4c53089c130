"""Lets the workers of Paddle's DataLoader live as long as their run, and no longer."""

import multiprocessing.util
import os
from contextlib import suppress
from typing import Any

import paddle

from ...runtime.children import exit_with_parent


def detach_process_group(iterator: Any) -> None:
    """Give each worker of a loader's iterator its own process group.

    The launcher and Ctrl-C signal a whole process group, and a dead worker would fail the step.
    """
    for worker in getattr(iterator, "_workers", ()):
        with suppress(OSError):
            os.setpgid(worker.pid, worker.pid)


def _on_process_start(_: object) -> None:
    """Paddle's workers wait for a killed parent for ever, and hold the run's lock meanwhile."""
    target = getattr(multiprocessing.current_process(), "_target", None)
    if getattr(target, "__module__", "") == "paddle.io.dataloader.worker":
        exit_with_parent(paddle.base.core._cleanup_mmap_fds)  # their batches in /dev/shm


# On import, because an updater's constructor starts workers before there is a Trainer.
multiprocessing.util.register_after_fork(_on_process_start, _on_process_start)
