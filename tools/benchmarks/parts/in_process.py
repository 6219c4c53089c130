"""What is measured inside one process, step by step."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import paddle

from paddlespeech_ckpt import Snapshot, StandardUpdater, Trainer, VisualDL
from paddlespeech_ckpt.checkpoint.store import Store
from paddlespeech_ckpt.devices import device
from paddlespeech_ckpt.models.conformer.network import Conformer
from paddlespeech_ckpt.models.conformer.settings import ConformerSettings
from paddlespeech_ckpt.modules.ctc import ctc_loss
from paddlespeech_ckpt.training.optimizers.state import slot_tensors

from .bench import Bench
from .figures import alternate, row, seconds
from .workloads import CONFORMER

_STEPS_A_ROUND = 12
_WIDTH = 1024


def _wait_for_device() -> None:
    if device.current().is_accelerator:
        paddle.device.synchronize()


class _Recogniser(paddle.nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.model = Conformer(ConformerSettings.model_validate(CONFORMER), 80, 30)

    def forward(self, features: Any, lengths: Any, *labels: Any) -> paddle.Tensor:
        encoded, lengths, _ = self.model.encode(features, lengths)
        ctc = ctc_loss(self.model.output(encoded), lengths, *labels)
        return (ctc + self.model.decoder(encoded, lengths, *labels)).mean()


def loop(bench: Bench) -> Iterator[str]:
    """After each of the Trainer's steps, its last extension takes a bare one on the same model."""
    device.activate(bench.device)
    model = _Recogniser()
    optimizer = paddle.optimizer.AdamW(1e-4, parameters=model.parameters())
    batch = [paddle.randn([16, 270, 80]), paddle.full([16], 270, "int64")]
    batch += [paddle.randint(1, 29, [16, 20]), paddle.full([16], 20, "int64")]
    times = []

    def bare_step(trainer: Trainer) -> None:
        _wait_for_device()
        times.append(time.perf_counter())
        model(*batch).backward()
        optimizer.step()
        optimizer.clear_grad()
        _wait_for_device()
        times.append(time.perf_counter())

    out, steps = bench.folder / "loop", bench.rounds * _STEPS_A_ROUND + 1
    updater = StandardUpdater(model, optimizer, [batch] * (steps + 1))
    trainer = Trainer(updater, (steps, "iteration"), out, [Snapshot(), VisualDL(out)])
    trainer.extend(bare_step, priority=-1000)
    trainer.run()
    pairs = np.diff(times)[1:].reshape(bench.rounds, _STEPS_A_ROUND, 2)
    ours, bare = (np.median(pairs, axis=1) * 1000).T.tolist()
    yield row("A Conformer step through `Trainer`, ms", ours, "A bare loop", bare)


class _Wide(paddle.nn.Sequential):
    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        return super().forward(x).mean()


def snapshots(bench: Bench) -> Iterator[str]:
    device.activate(bench.device)
    for megabytes in (50, 500):
        layers = round(megabytes * 1e6 / (3 * 4 * _WIDTH**2))  # weights and Adam's two moments
        model = _Wide(*(paddle.nn.Linear(_WIDTH, _WIDTH) for _ in range(layers)))
        optimizer = paddle.optimizer.Adam(1e-6, parameters=model.parameters())
        updater = StandardUpdater(model, optimizer, [paddle.randn([1, _WIDTH])])
        out = bench.folder / f"snapshots_{megabytes}"
        stalls, saves, copies = _saves(updater, out, 2 * bench.rounds + 1)
        yield row(f"Stall for a snapshot of {megabytes} MB, ms", stalls, "`paddle.save`", saves)
        yield row("The same", stalls, "A copy into memory that is ready", copies)
    ours, theirs = _restores(updater, out, 2 * bench.rounds + 1)
    against = "`paddle.load` and `set_state_dict`"
    yield row(f"Verified restore of {megabytes} MB, ms", ours, against, theirs)


def _saves(updater: StandardUpdater, out: Path, rounds: int) -> list[list[float]]:
    """The first round, in which each side gets its memory, is not counted."""
    snapshot, results = Snapshot(max_size=1), []
    sources: list[np.ndarray] = []
    targets: list[np.ndarray] = []

    def measure(trainer: Trainer) -> None:
        if not sources:
            tensors = [*updater.model.parameters(), *slot_tensors(updater.optimizer).values()]
            sources.extend(tensor.numpy() for tensor in tensors)
            targets.extend(map(np.empty_like, sources))
        _wait_for_device()
        stall = seconds(lambda: snapshot(trainer))
        snapshot.wait()
        save = seconds(lambda: paddle.save(updater.state_dict(), str(out / "plain")))
        results.append((stall, save, seconds(lambda: list(map(np.copyto, targets, sources)))))

    trainer = Trainer(updater, (rounds + 1, "iteration"), out, [measure])
    trainer.extend(snapshot, trigger=lambda trainer: False)
    trainer.run()
    return (np.array(results[1:]).T * 1000).tolist()


def _restores(updater: StandardUpdater, out: Path, rounds: int) -> list[list[float]]:
    def plain() -> None:
        state = paddle.load(str(out / "plain"))
        updater.model.set_state_dict(state["main_params"])
        updater.optimizer.set_state_dict(state["main_optimizer"])

    newest = Store(out).folders()[-1]
    return alternate(
        rounds, lambda: seconds(lambda: updater.load(newest)) * 1000, lambda: seconds(plain) * 1000
    )
