"""A rank other than zero restores its tensors one by one, and never holds the checkpoint."""

import re
import sys
from pathlib import Path

import paddle
import pytest

from paddlespeech_ckpt import Task
from paddlespeech_ckpt.fault_points import Point, listen
from tests.support import runs
from tests.support.processes import command, on_ranks

WIDTH = 512  # so that a layer has 1 MB
RECIPE = """\
data: {train: train.jsonl, dev: dev.jsonl, mel_bins: 12}
train: {microbatches: 2, ema: 0.9, device: cpu}
"""


class Shallow(Task):
    layers = 2

    def build_model(self):
        return paddle.nn.LayerList(paddle.nn.Linear(WIDTH, WIDTH) for _ in range(self.layers))

    def example(self, utterance, features, rng):
        return {"seconds": utterance.seconds}

    def loss(self, model, batch):
        return {"loss": model[0].weight.square().sum()}


class Deep(Shallow):
    layers = 62


def megabytes(name):
    return int(re.search(rf"{name}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


class PrintsPeak:
    """Prints at each step how far the process's memory has risen at most."""

    def install(self):
        listen(Point.STEP, self._print)
        self._before = megabytes("VmRSS")

    def _print(self, context):
        print("peak", megabytes("VmHWM") - self._before, flush=True)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.slow
def test_a_resume_needs_little_more_than_the_ranks_own_tensors(tmp_path):
    def peak_of_rank_one(task):
        folder = tmp_path / task.__name__
        recipe = runs.write_recipe(folder, f"task: {__name__}:{task.__name__}\n{RECIPE}")
        for steps in (1, 2):
            arguments = runs.train_arguments(recipe, folder / "run", f"train.stop={steps} steps")
            ended = on_ranks(2, command, *arguments, faults={1: [PrintsPeak()]})[1].expect(0)
        assert "Resuming from step 1" in ended.stderr
        return float(re.search(r"peak (\S+)", ended.stdout)[1])

    growth = (peak_of_rank_one(Deep) - peak_of_rank_one(Shallow)) / (Deep.layers - Shallow.layers)
    own = 5  # the weights, their gradients and average, and Adam's two moments
    print(f"beyond its own tensors: {growth - own:.2f} times the weights")
    assert growth - own < 0.25
