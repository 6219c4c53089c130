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
from tests.job.test_ranks import FOUR, assert_agrees
from tests.support import runs, simulated
from tests.support.device import environment
from tests.support.faults import Signal, at_step
from tests.support.processes import ROOT, Launcher, free_ports, wait_until

pytestmark = pytest.mark.simulated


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


class ScoresInNumpy(Task):
    """As users write it: the model's output goes to NumPy as it is."""

    def score(self, model, batch):
        inner = paddle.matmul(paddle.ones([2, 2]), paddle.ones([2, 2]))
        output = model(batch["features"])
        return {
            "loss": float(np.abs(output.numpy()).mean()),
            "is_half": float(inner.dtype == paddle.bfloat16),
        }

    def build_model(self):
        return paddle.nn.Linear(12, 1, bias_attr=False)

    def example(self, utterance, features, rng):
        return {"features": self.normalise(features)}

    def loss(self, model, batch):
        return {"loss": model(batch["features"]).astype("float32").square().mean()}


def test_evaluation_has_the_runs_precision_and_a_task_gets_fp32(tmp_path):
    data = "data: {train: train.jsonl, dev: dev.jsonl, mel_bins: 12}"
    recipe = runs.write_recipe(tmp_path, f"task: {__name__}:ScoresInNumpy\n{data}")
    scores = {}
    for precision in ("fp32", "bf16"):
        options = ("train.stop=1 step", f"train.precision={precision}")
        simulated.expect(simulated.train(recipe, tmp_path / precision, *options))
        scores[precision] = runs.history(tmp_path / precision)[-1]
    assert [row["dev/is_half"] for row in scores.values()] == [0, 1]
    assert scores["bf16"]["dev/loss"] == pytest.approx(scores["fp32"]["dev/loss"], rel=0.02)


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
