"""Lets the workers of Paddle's DataLoader live as long as their run, and no longer."""

import multiprocessing.util
import os
from contextlib import suppress
from typing import Any

import paddle
from paddle.io.dataloader import worker as paddle_worker

from ...process.children import exit_with_parent


def detach_process_group(iterator: Any) -> None:
    """Give each worker of a loader's iterator its own process group.

    The launcher and Ctrl-C signal a whole process group, and a dead worker would fail the step.
    """
    for worker in getattr(iterator, "_workers", ()):
        with suppress(OSError):
            os.setpgid(worker.pid, worker.pid)


def _on_process_start(_: object) -> None:
    if getattr(multiprocessing.current_process(), "_target", None) is paddle_worker._worker_loop:
        # Paddle's workers wait for a killed parent for ever, and hold the run's lock meanwhile.
        exit_with_parent(paddle.base.core._cleanup_mmap_fds)  # their batches in /dev/shm
        _send_tensors_as_arrays()


def _send_tensors_as_arrays() -> None:
    """Avoid a crash of the worker when a collate function returns tensors, as PaddleSpeech's do.

    Paddle queues a pointer into each tensor, and may free the tensor before it has been sent.
    """
    flatten = paddle_worker._flatten_batch

    def flatten_to_arrays(batch: Any) -> tuple[list[Any], Any]:
        parts, structure = flatten(batch)
        return [p.numpy() if isinstance(p, paddle.Tensor) else p for p in parts], structure

    paddle_worker._flatten_batch = flatten_to_arrays


# On import, because an updater's constructor starts workers before there is a Trainer.
multiprocessing.util.register_after_fork(_on_process_start, _on_process_start)
