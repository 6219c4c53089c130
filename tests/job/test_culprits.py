"""Training names the utterances of a bad step, and lists the highest losses at the end."""

import re
from types import SimpleNamespace

import numpy as np
import pytest

from paddlespeech_ckpt.data.features import SplitFeatures
from paddlespeech_ckpt.data.source_screening import screen_sources
from paddlespeech_ckpt.data.splits import open_split
from paddlespeech_ckpt.inference.bundle import open_model
from paddlespeech_ckpt.job import highest_losses
from paddlespeech_ckpt.tasks.evaluation import ScoredExamples
from paddlespeech_ckpt.training.extensions.culprits import Culprits, times_usual
from paddlespeech_ckpt.training.step.totals import BatchLoss
from tests.support import runs
from tests.support.faults import NanLoss
from tests.support.processes import command, on_ranks

MODULE = """\
import paddle

from paddlespeech_ckpt import Task


class Costly(Task):
    \"\"\"Each row states its loss. A batch is joined into one row, as Whisper's may be.\"\"\"

    def build_model(self):
        return paddle.nn.Linear(1, 1)

    def example(self, utterance, features, rng):
        return {"cost": float(utterance.extra["cost"])}

    def combine(self, examples, rng):
        mean = sum(example["cost"] for _, example in examples) / len(examples)
        return [(examples[0][0], {"cost": mean})]

    def score(self, model, batch):
        return {"loss": batch["cost"].mean()}

    def loss(self, model, batch):
        cost = batch["cost"].mean()
        is_late = batch["step"] > 30
        return (cost if is_late else paddle.ones([])) + 0 * model.weight.sum()
"""
RECIPE = """\
task: costly:Costly
data: {train: train.jsonl, dev: dev.jsonl, mel_bins: 12, batch_seconds: 6, speeds: [1.0]}
train: {stop: 40 steps, microbatches: 2, validate_every: 40 steps, device: cpu}
checkpoint: {every: 40 steps}
"""
COSTS = {7: "nan", 19: "500"}


def test_the_culprits_of_any_rank_are_named_and_listed(tmp_path, out):
    recipe = runs.write_recipe(tmp_path / "code", RECIPE)
    (recipe.parent / "costly.py").write_text(MODULE)
    rows = runs.sample_rows("train", 40)
    rows = [row | {"cost": COSTS.get(number, "1")} for number, row in enumerate(rows)]
    listing = runs.write_jsonl(recipe.parent / "train.jsonl", rows)
    runs.write_jsonl(recipe.parent / "dev.jsonl", rows[:2])
    first, _ = on_ranks(2, command, *runs.train_arguments(recipe, out))
    stderr = first.expect(0).stderr

    suspects = dict(re.findall(r"the suspects in step (\d+) are (.*)", stderr))
    skipped = re.findall(r"skipped step (\d+),", stderr)
    spikes = re.findall(r"step (\d+) has a loss of \S+, and 1 is usual", stderr)
    assert skipped
    assert spikes
    assert all(f"'train_007' ({listing}:8)" in suspects[step] for step in skipped)
    assert all(f"'train_019' ({listing}:20)" in suspects[step] for step in spikes)
    assert all(2 <= named.count(str(listing)) <= 4 for named in suspects.values())  # one batch

    worst, second, third, *_ = runs.read_jsonl(out / "highest_losses.jsonl")
    assert (worst["id"], worst["line"], worst["loss"]) == ("train_007", 8, None)
    assert (second["id"], second["loss"], second["times_usual"]) == ("train_019", 500, 500)
    assert third["times_usual"] == 1
    assert f"{listing}:20: train_019: 500, 500.0 times the usual" in stderr


def test_the_skipped_step_that_ends_a_run_is_named_too(recipe, out):
    failed = runs.train(recipe, out, "train.max_skipped=1", faults=[NanLoss({2})]).expect(1)
    assert "the suspects in step 2 are 'train_0" in failed.stderr


@pytest.mark.parametrize("name", ["whisper", "vits", "vocoder"])
def test_a_built_in_loss_takes_an_utterance_without_augmentation(trained, name):
    task, model = open_model(trained(name)[1], "cpu")
    split = screen_sources(task.data, open_split(task.data, "dev"))
    examples = ScoredExamples(task, SplitFeatures(task.assets.frontend, split))
    assert highest_losses._losses(model, examples, [0], step=8)[0] > 0


@pytest.mark.parametrize("power", [0, 1])
def test_length_is_no_fault_whether_a_loss_is_a_sum_or_a_mean(power):
    seconds = np.linspace(1, 30, 200)
    others = np.stack([seconds, 4 * seconds**power], axis=1)
    for length in (3, 15, 28):
        assert times_usual(12 * length**power, length, others) == pytest.approx(3, rel=0.05)


def follow(steps, state=None):
    """The state after steps of 50 new utterances each. Those of step 30 have a high loss."""
    updater = SimpleNamespace()
    culprits = Culprits(updater, SimpleNamespace(is_step_bad=False), range(10**6))
    if state:
        culprits.set_state_dict(state)
    for step in steps:
        loss = 50 if step == 30 else np.random.default_rng(step).uniform(1, 2)
        updater.batch_losses = [BatchLoss(list(range(50 * step, 50 * step + 50)), 3.0, loss)]
        culprits(None)
    return culprits.state_dict()


def test_the_state_is_bounded_and_resumes_exactly():
    unbroken = follow(range(300))
    assert unbroken == follow(range(77, 300), follow(range(77)))
    assert len(unbroken["numbers"]) == 1000
    assert unbroken["numbers"][:50] == list(range(1500, 1550))
