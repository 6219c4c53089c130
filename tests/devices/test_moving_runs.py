"""Runs on simulated devices: moved to the CPU and back, and killed under two launchers."""

import json
import os
import re
import signal

import numpy as np
import paddle
import psutil
import pytest

from paddlespeech_ckpt import Task
from paddlespeech_ckpt.tasks import evaluation
from tests.job.test_ranks import FOUR, assert_agrees
from tests.support import runs, simulated
from tests.support.device import environment
from tests.support.faults import Signal, at_step
from tests.support.processes import ROOT, Launcher, free_ports, wait_until

pytestmark = pytest.mark.simulated


@pytest.mark.slow
def test_a_run_moves_from_four_devices_to_the_cpu_and_back(recipe, out, tmp_path):
    options = (*FOUR, "model.dropout=0")
    runs.train(recipe, tmp_path / "cpu", *options).expect(0)
    stop_at = {step: [at_step(step, Signal(signal.SIGTERM))] for step in (7, 13)}
    simulated.expect(simulated.train(recipe, out, *options, ranks=4, faults={3: stop_at[7]}), 75)
    on_the_cpu = runs.train(recipe, out, *options, faults=stop_at[13]).expect(75)
    assert "ranks 4 -> 1, device npu -> cpu" in on_the_cpu.stderr
    back = simulated.expect(simulated.train(recipe, out, *options, ranks=4))
    assert "Resuming from step 13" in back.stderr
    assert_agrees(runs.history(out), runs.history(tmp_path / "cpu"))


class NotesPrecision:
    """Prints the type of a product at each evaluated batch."""

    def install(self):
        on_batch = evaluation.on_batch

        def noting(model, task, arrays, work):
            def note(batch):
                print("product in", paddle.matmul(paddle.ones([2, 2]), paddle.ones([2, 2])).dtype)
                return work(batch)

            return on_batch(model, task, arrays, note)

        evaluation.on_batch = noting


class Embeds(Task):
    """It has a sparse table, uses a weight transposed, and reads its output into NumPy."""

    def build_model(self):
        return paddle.nn.Sequential(
            paddle.nn.Embedding(5, 12, sparse=True), paddle.nn.Linear(12, 7)
        )

    def example(self, utterance, features, rng):
        return {"features": self.normalise(features)[:4], "row": len(features) % 5}

    def loss(self, model, batch):
        x = model[1](batch["features"] + model[0](batch["row"]).unsqueeze(1))
        return {"loss": (paddle.matmul(x, model[1].weight.T) - batch["features"]).square().mean()}

    def score(self, model, batch):
        product = paddle.matmul(batch["features"], model[1].weight)
        return {"loss": float(np.abs(product.numpy()).mean())}


def test_a_built_in_model_is_evaluated_in_the_runs_precision(recipe, out):
    options = ("train.stop=1 step", "train.precision=bf16")
    ended = simulated.expect(simulated.train(recipe, out, *options, faults={0: [NotesPrecision()]}))
    assert set(re.findall(r"product in (\S+)", ended.stdout)) == {"paddle.bfloat16"}


@pytest.mark.parametrize("precision", ["fp32", "fp16", "bf16"])
def test_a_users_task_gives_the_cpus_numbers_on_two_devices(tmp_path, precision):
    text = f"""\
task: {__name__}:Embeds
data: {{train: train.jsonl, dev: dev.jsonl, mel_bins: 12, batch_seconds: 3.4}}
optimizer: {{name: sgd, lr: 0.1}}
schedule: {{name: constant, warmup: 0 steps}}
train: {{stop: 4 steps, microbatches: 2, log_every: 1 step, precision: {precision}}}
"""
    recipe = runs.write_recipe(tmp_path, text)
    runs.train(recipe, tmp_path / "cpu").expect(0)
    simulated.expect(simulated.train(recipe, tmp_path / "devices", ranks=2))
    for found, expected in zip(
        *(runs.history(tmp_path / n) for n in ("devices", "cpu")), strict=True
    ):
        for name in {"train/loss", "dev/loss"} & expected.keys():
            assert found[name] == pytest.approx(expected[name], rel=0.02)


def train_on_two_launchers_through_a_kill(folder, arguments, steps_before_the_kill, patience):
    """Each launcher has two devices. Returns the finished run."""
    out = folder / "run"

    def launch(attempt):
        options = ["--master", f"127.0.0.1:{free_ports(1)[0]}", "--nnodes", 2]
        return [
            Launcher(
                folder / f"log{attempt}.{node}",
                [*options, "--rank", node, "--devices", devices],
                *(ROOT / "recipes/train.py", *arguments, "--out", out),
                env=os.environ | environment(),
            )
            for node, devices in enumerate(("0,1", "2,3"))
        ]

    nodes = launch(1)
    wait_until(lambda: max(runs.saved_steps(out), default=0) >= steps_before_the_kill, patience)
    psutil.Process(nodes[1].process.pid).children()[-1].kill()
    assert all(node.wait().code != 0 for node in nodes)
    assert "rank 3 on" in nodes[0].output()
    nodes = launch(2)
    output = simulated.expect([node.wait(patience) for node in nodes]).stderr
    assert "Resuming from step" in output
    assert "on npu:0: 4 rank(s)" in output
    assert re.search(r"max_mem_reserved: \d+ MB, max_mem_allocated: \d+ MB", output)
    assert runs.curve(out / "visualdl", "memory/max_mem_allocated")[-1].value > 0
    return out


@pytest.mark.slow
def test_two_launchers_of_two_devices_go_on_after_a_kill(recipe, tmp_path):
    options = (*FOUR, "train.stop=60 steps", "train.device=auto")
    arguments = [recipe, *(f"--set={option}" for option in options)]
    out = train_on_two_launchers_through_a_kill(tmp_path, arguments, 3, patience=100)
    simulated.expect(simulated.train(recipe, tmp_path / "unbroken", *options, ranks=4))
    runs.assert_same_run(out, tmp_path / "unbroken")


@pytest.mark.full_size
@pytest.mark.corpus
def test_fsdd_on_two_launchers_of_two_devices(tmp_path):
    arguments = ["fsdd/asr", "--corpus", runs.SHARED_DATA / "fsdd"]
    out = train_on_two_launchers_through_a_kill(tmp_path, arguments, 50, patience=3600)
    wer = json.loads((out / "results.json").read_text())["test"]["wer"]
    print(f"test WER: {wer:.2%}")
    assert wer <= 0.03
