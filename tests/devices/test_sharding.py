"""`train.shard` on simulated devices: the same run as without it, in less memory."""

import re
import shutil
import signal

import paddle
import pytest

from paddlespeech_ckpt import Task
from paddlespeech_ckpt.fault_points import Point
from tests.devices.test_every_model import COMMON, OWN, TINY
from tests.support import runs, simulated
from tests.support.faults import KILL, At, NanLoss, Signal, at_step, finish_the_save

pytestmark = pytest.mark.simulated

SHARD = "train.shard=true"
PLAIN = (*OWN["deepspeech2"], "train.microbatches=4", "train.log_every=1 step")


def assert_same_numbers(run, reference, tolerance):
    largest = 0
    for row, expected in zip(runs.history(run), runs.history(reference), strict=True):
        assert row.keys() == expected.keys()
        for name in row:
            if name.endswith(("loss", "mel", "grad_norm", "skipped")):
                assert row[name] == pytest.approx(expected[name], rel=tolerance, nan_ok=True), name
                largest = max(largest, abs(row[name] / expected[name] - 1) if row[name] else 0)
    print(f"largest difference of {run.name}: {largest:.1e}")


def assert_same_checkpoint(run, reference, tolerance):
    found, expected = (runs.tensors(runs.checkpoints(each)[-1]) for each in (run, reference))
    assert found.keys() == expected.keys()
    for name in expected:
        assert found[name] == pytest.approx(expected[name], abs=tolerance), name


@pytest.mark.parametrize("optimizer", ["adamw", pytest.param("muon", marks=pytest.mark.slow)])
def test_a_sharded_run_is_the_unsharded_one(optimizer, recipe, tmp_path):
    """With clipping, a group of rates, a skipped step and a moving average."""
    options = (*PLAIN, "train.stop=6 steps", "optimizer.clip_norm=1", f"optimizer.name={optimizer}")
    options += ("optimizer.groups=[{layers: [output], lr: 1e-2}]",)
    faults = {1: [NanLoss([2])]}
    whole, sharded = tmp_path / "whole", tmp_path / "sharded"
    simulated.expect(simulated.train(recipe, whole, *options, ranks=2, faults=faults))
    simulated.expect(simulated.train(recipe, sharded, *options, SHARD, ranks=2, faults=faults))
    assert runs.history(sharded)[-1]["train/skipped"] == 1
    assert_same_numbers(sharded, whole, 1e-4)
    assert_same_checkpoint(sharded, whole, 1e-5)


@pytest.mark.slow
def test_four_ranks_are_resumed_by_three_and_by_one_cpu(recipe, out, tmp_path):
    whole, on_cpu = tmp_path / "whole", tmp_path / "on cpu"
    simulated.expect(simulated.train(recipe, whole, *PLAIN, ranks=4))
    stop = {3: [at_step(5, Signal(signal.SIGTERM))]}
    simulated.expect(simulated.train(recipe, out, *PLAIN, SHARD, ranks=4, faults=stop), 75)
    shutil.copytree(out, on_cpu)
    simulated.expect(simulated.train(recipe, out, *PLAIN, SHARD, ranks=3))
    assert_same_numbers(out, whole, 1e-4)
    runs.train(recipe, on_cpu, *PLAIN, SHARD).expect(0)
    assert_same_numbers(on_cpu, whole, 1e-3)


@pytest.mark.slow
def test_kills_give_an_unbroken_runs_tensors(recipe, out, tmp_path):
    simulated.expect(simulated.train(recipe, tmp_path / "unbroken", SHARD, ranks=2))
    for faults in (
        {0: [At(Point.WRITE_MANIFEST, KILL, folder="step_00000006")]},
        {0: [at_step(8, finish_the_save)], 1: [At(Point.GATHER_SHARD, KILL, step=9)]},
        {1: [At(Point.BACKWARD, KILL, step=11)]},
    ):
        ended = simulated.train(recipe, out, SHARD, ranks=2, faults=faults)
        assert sorted(process.code for process in ended) == [-signal.SIGKILL, 1]
    assert "Resuming" in simulated.expect(simulated.train(recipe, out, SHARD, ranks=2)).stderr
    runs.assert_same_run(out, tmp_path / "unbroken")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options", "tolerance"),
    [
        ("vits", (), 1e-4),
        ("whisper", ("train.lora={rank: 2}", "train.recompute=true"), 1e-4),
        (
            "u2",
            ("train.precision=fp16", "optimizer.name=adam", "optimizer.weight_decay=1e-3"),
            1e-2,
        ),
    ],
)
def test_other_kinds_of_run_are_sharded_and_resumed(tmp_path, out, name, options, tolerance):
    recipe = runs.write_recipe(tmp_path, TINY[name])
    options = (*COMMON, *OWN[name], *options, "train.stop=4 steps")
    simulated.expect(simulated.train(recipe, tmp_path / "whole", *options, ranks=2))
    stop = {0: [at_step(1 if name == "vits" else 2, Signal(signal.SIGTERM))]}
    simulated.expect(simulated.train(recipe, out, *options, SHARD, ranks=2, faults=stop), 75)
    simulated.expect(simulated.train(recipe, out, *options, SHARD, ranks=2))
    assert_same_numbers(out, tmp_path / "whole", tolerance)


class Once(list):
    """Holds each of its steps only the first time that it is asked for."""

    def __contains__(self, step):
        is_there = super().__contains__(step)
        if is_there:
            self.remove(step)
        return is_there


class Wide(Task):
    """16 MB of weights, a sparse table, and next to no activations."""

    def build_model(self):
        layers = [paddle.nn.Linear(512, 512) for _ in range(16)]
        table = paddle.nn.Embedding(5, 512, sparse=True)
        return paddle.nn.LayerList([table, paddle.nn.Sequential(*layers)])

    def example(self, utterance, features, rng):
        return {"row": len(features) % 5}

    def loss(self, model, batch):
        return (model[1](model[0](batch["row"])) - 1).square().mean()


WIDE = f"""\
task: {__name__}:Wide
data: {{train: train.jsonl, dev: dev.jsonl, batch_seconds: 3.4}}
optimizer: {{lr: 1e-5}}
schedule: {{name: constant, warmup: 0 steps}}
train: {{stop: 3 steps, microbatches: 4, log_every: 1 step, ema: 0.9}}
"""


@pytest.mark.slow
def test_a_rollback_frees_the_state_that_has_diverged(tmp_path, out):
    options = (SHARD, "train.max_rollbacks=1", "train.max_skipped=1", "checkpoint.every=1 step")
    faults = {0: [NanLoss(Once([2]))]}
    recipe = runs.write_recipe(tmp_path, WIDE)
    ended = simulated.expect(simulated.train(recipe, out, *options, ranks=2, faults=faults))
    peaks = [int(figure) for figure in re.findall(r"max_mem_allocated: (\d+)", ended.stderr)]
    assert "rolls back" in ended.stderr
    assert peaks[-1] < 1.1 * peaks[0]


@pytest.mark.slow
def test_four_ranks_need_about_a_third_of_the_memory(tmp_path):
    recipe = runs.write_recipe(tmp_path, WIDE)
    peaks = {}
    for shard in ("false", "true"):
        run = tmp_path / shard
        simulated.expect(simulated.train(recipe, run, f"train.shard={shard}", ranks=4))
        peaks[shard] = runs.read_jsonl(run / "metrics.jsonl")[-1]["memory/max_mem_allocated"]
    print(peaks)
    assert peaks["true"] <= 0.4 * peaks["false"]
    assert_same_numbers(tmp_path / "true", tmp_path / "false", 1e-4)
