"""Runs with tiny checkpoints, which go through the real mirror code one call at a time."""

import functools
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict
from unittest import mock

import numpy as np

from paddlespeech_ckpt.checkpoint.folder import Checkpoint, Record
from paddlespeech_ckpt.checkpoint.frozen import FrozenWeights
from paddlespeech_ckpt.checkpoint.mirror.background import Mirror
from paddlespeech_ckpt.checkpoint.mirror.contents import Contents
from paddlespeech_ckpt.checkpoint.mirror.lineage import Keys
from paddlespeech_ckpt.checkpoint.mirror.ownership import Claim
from paddlespeech_ckpt.checkpoint.mirror.upload import Uploader
from paddlespeech_ckpt.checkpoint.retention import Retention
from paddlespeech_ckpt.checkpoint.run_folder import RunFolder
from paddlespeech_ckpt.checkpoint.store import Store
from paddlespeech_ckpt.job.resume import mirroring
from paddlespeech_ckpt.recipe.loading import load_recipe
from paddlespeech_ckpt.training.state.open_run import OpenRun

POLICY = Retention(latest=2, best=1, metric="loss", milestone=(4, "iteration"))


class Killed(BaseException):
    pass


@contextmanager
def outage(mirror):
    """A file stands in the folder's place, so that every request fails."""
    away = mirror.with_name("away")
    mirror.mkdir(exist_ok=True)
    mirror.rename(away)
    mirror.touch()
    try:
        yield
    finally:
        mirror.unlink()
        away.rename(mirror)


class _MirrorWithoutThread(Mirror):
    def begin(self):
        pass


@functools.cache
def _recipe(rate):
    return load_recipe("sample/asr", [f"optimizer.lr={rate}"])


class Node:
    """A run's folder and its command. A state is the list of the losses so far, as is the curve."""

    def __init__(self, run, mirror, rate=1, data=b"", init_from=None, has_frozen=False):
        self.run, self.store, self.rate = run, Store(run), rate
        self._recipe = _recipe(rate).with_values("checkpoint", mirror=mirror)
        self._data, self._init_from = data, init_from
        self._frozen = {"frozen_params/weight": np.arange(9.0)} if has_frozen else None

    def claim(self):
        return self._open.mirror._claim if hasattr(self, "_open") else Claim(self.run, Keys({}, []))

    def start(self, also_step=None, take_over=False):
        with (
            mock.patch.object(mirroring, "Mirror", _MirrorWithoutThread),
            mock.patch.object(mirroring, "_RETRY_PAUSES", ()),
            closing(OpenRun(self.run)) as opened,
        ):
            job = mirroring.Mirroring(self._recipe, opened, self._init_from, take_over)
            job.restore(also_step, lambda checkpoint, is_finished: None)
            opened.find_healthy()
            job.claim_if_new(self._data)
        self._open, self.store, self._on_progress = opened, opened.store, lambda: None
        mirror = opened.mirror
        contents = Contents(mirror.location, lambda: self._on_progress())
        self._uploader = Uploader(mirror._claim, contents, mirror._compared_with)
        return self.go_on_from(losses_in(opened.checkpoint))

    def go_on_from(self, losses):
        self._open.abandon_after(len(losses))
        self.losses = losses
        RunFolder(self.run).write_config("")
        curve = self.run / "metrics.jsonl"
        self.curve_at_start = [int(loss) for loss in curve.read_text().split()] if losses else []

        curve.write_text("".join(f"{loss} " for loss in losses))
        return self

    def train(self, *losses):
        for loss in losses:
            self.losses = [*self.losses, loss]
            with (self.run / "metrics.jsonl").open("a") as curve:
                curve.write(f"{loss} ")
            state = {"losses": np.array(self.losses), "trainer": {"retention": asdict(POLICY)}}
            checkpoint = Checkpoint.of(Record(len(self.losses), 0, {"loss": loss}), state)
            checkpoint.frozen = self._frozen and FrozenWeights(self._frozen)
            self.store.commit(checkpoint)
            self.store.prune(POLICY)
        return self

    def uploader(self, on_progress):
        self._on_progress = on_progress
        return self._uploader

    def upload(self, requests=10**6):
        """Bring the mirror up to date, or be killed after so many requests."""
        left = iter(range(requests))

        def count():
            if next(left, None) is None:
                raise Killed

        self.was_killed = True
        with suppress(Killed):
            while not self.uploader(count).advance():
                pass
            self.was_killed = False
        return self


def losses_in(checkpoint):
    return checkpoint.state()["losses"].tolist() if checkpoint else []
