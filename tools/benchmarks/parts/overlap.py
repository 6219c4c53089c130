"""What a snapshot costs a recipe, whose copy runs beside the next step."""

import logging
import threading
import time
from collections.abc import Iterator
from itertools import starmap
from typing import Any
from unittest import mock

import numpy as np
import paddle

from paddlespeech_ckpt import Snapshot, Trainer
from paddlespeech_ckpt.checkpoint.folder import read_manifest
from paddlespeech_ckpt.checkpoint.store import Store
from paddlespeech_ckpt.job.train import Job, Options
from paddlespeech_ckpt.process.environment import cores, threads
from paddlespeech_ckpt.recipe.loading import load_recipe
from paddlespeech_ckpt.terminal import log
from paddlespeech_ckpt.training.optimizers.state import slot_tensors

from .bench import Bench
from .figures import row, seconds
from .workloads import Workloads

# With Adam's two moments, its state is 500 MB.
_MODEL = ("model.width=384", "model.layers=11", "model.feed_forward=1536", "model.decoder_layers=1")


class _Stopwatch:
    """Notes all the time that the training thread spends in a save, or waiting for its copy."""

    def __init__(self) -> None:
        self.stalls: list[float] = []
        self.copies: list[float] = []
        self._save, self._wait = Snapshot.__call__, Snapshot.wait_for_copy
        self._arrays: list[tuple[np.ndarray, np.ndarray]] = []

    def save(self, snapshot: Snapshot, trainer: Trainer) -> None:
        snapshot.wait()  # Saves are far closer together here than in any real run.
        self._arrays = self._arrays or _state_and_room(trainer.updater)
        self.copies.append(seconds(lambda: list(starmap(np.copyto, self._arrays))))
        self.stalls.append(seconds(lambda: self._save(snapshot, trainer)))

    def wait_for_copy(self, snapshot: Snapshot) -> None:
        waited = seconds(lambda: self._wait(snapshot))
        if self.stalls and threading.current_thread() is threading.main_thread():
            self.stalls[-1] += waited


def _state_and_room(updater: Any) -> list[tuple[np.ndarray, np.ndarray]]:
    tensors = updater.models["main"].parameters()
    tensors += slot_tensors(updater.optimizers["main"]).values()
    return [(np.empty_like(array), array) for array in (tensor.numpy() for tensor in tensors)]


def overlap(bench: Bench) -> Iterator[str]:
    """One core is left free. The first save, which gets its memory, and the last do not count."""
    rounds, watch, out = 2 * bench.rounds + 1, _Stopwatch(), bench.folder / "overlap"
    settings = [f"train.stop={rounds + 2} steps", "checkpoint.every=1 step", *_MODEL]
    settings += ("checkpoint.keep_latest=1", "checkpoint.keep_best=0")
    settings += (f"train.device={bench.device}", f"data.cache={bench.folder / 'cache'}")
    recipe = load_recipe(str(Workloads(bench.corpus, bench.folder, 48).ours("asr", 8)), settings)
    paddle.base.core.set_num_threads(max(1, cores() - 1))
    log.setLevel(logging.WARNING)
    with (
        mock.patch.object(Snapshot, "__call__", lambda *given: watch.save(*given)),
        mock.patch.object(Snapshot, "wait_for_copy", lambda own: watch.wait_for_copy(own)),
    ):
        Job(recipe, Options(out, time.monotonic())).execute()
    paddle.base.core.set_num_threads(threads())
    size = sum(file["size"] for file in read_manifest(Store(out).folders()[-1])["files"].values())
    stalls, copies = ([1000 * s for s in times[1:-1]] for times in (watch.stalls, watch.copies))
    measure = f"Stall for a snapshot of {size / 1e6:.0f} MB in a recipe, ms"
    yield row(measure, stalls, "A copy into memory that is ready", copies)
