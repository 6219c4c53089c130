"""A time in `train.stop`, with a schedule that needs the last step."""

import shutil
from types import SimpleNamespace

import pytest
import yaml

from paddlespeech_ckpt.job.time_budget import TimeBudget
from tests.support import fitting, runs
from tests.support.faults import StepsTake, kill_at_step
from tests.support.processes import ROOT, command, on_ranks

BRIEF = ("schedule.warmup=1 step", "train.validate_every=100 epochs", "train.log_every=1 step")
TUNING = f"""\
extends: tts/vits
model:
  pretrained: {ROOT}/tests/formats/v1_onnx/vits/model.onnx
  tuning: {{encoder_steps: 3, encoder_layers: 1, encoder_width: 4}}
data: {{train: train.jsonl, dev: dev.jsonl, batch_seconds: 2}}
train: {{device: cpu, score_untuned: []}}
"""


def stored(run):
    return yaml.safe_load((run / "config.yaml").read_text())


def measure(cost_of_step, trained_at=lambda step: True, first_stage=0):
    """The result for a budget of 100 seconds."""
    results, state = [], SimpleNamespace(iteration=0)
    trainer = SimpleNamespace(updater=SimpleNamespace(state=state), elapsed=0)
    saved = {"began": None}
    while not results:
        state.iteration += 1
        trainer.elapsed += cost_of_step(state.iteration)
        budget = TimeBudget(100, trained_at, results.append, first_stage, on_spent=pytest.fail)
        budget.set_state_dict(saved)  # as if resumed at every step
        budget(trainer)
        saved = budget.state_dict()
    return results[0].step, round(100 * results[0].steps_per_second)


def test_the_steps_fill_the_budget():
    assert measure(lambda step: 0.5) == (21, 200)
    assert measure(lambda step: 20 if step == 1 else 0.5) == (21, 161)
    assert measure(lambda step: 150) == (1, 1)


def test_the_timing_waits_only_for_a_discriminator_that_joins_in_time():
    assert measure(lambda step: 0.25 if step <= 80 else 2, lambda step: step > 80) == (85, 120)
    assert measure(lambda step: 1 if step <= 4 else 2, lambda step: step > 4) == (9, 52)
    assert measure(lambda step: 1, lambda step: step > 100) == (11, 100)


def test_a_first_stage_is_not_timed():
    assert measure(lambda step: 0.25 if step <= 80 else 2, first_stage=80) == (85, 120)


def test_kills_during_and_after_the_measurement_change_nothing(recipe, out, tmp_path):
    def train(*overrides, faults=()):
        options = *BRIEF, "train.stop=20 seconds", "checkpoint.every=2 steps", *overrides
        return runs.train(recipe, out, *options, faults=faults)

    train(faults=[StepsTake(1), *kill_at_step(3)]).expect(-9)
    assert stored(out)["schedule"]["total"] is None
    # A slow third step ends the measurement, and only the measurement asks for its checkpoint.
    train(faults=[StepsTake(2), *kill_at_step(4)]).expect(-9)
    measured = stored(out)
    assert runs.saved_steps(out)[-1] == measured["schedule"]["decay_from"] == 3
    steps = 3 + round(16 / 1.5)  # 16 seconds are left, and two steps took 3.
    assert measured["train"]["stop"] == f"{steps} steps"
    assert "decay_from" not in train().expect(0).stderr  # far faster than what was measured
    assert stored(out) == stored(out / "model") == measured
    assert runs.history(out)[-1]["step"] == steps
    assert runs.history(out)[-1]["train/lr"] == pytest.approx(0.01 * 3e-3)
    assert "is finished" in train().expect(0).stderr

    again = tmp_path / "again"
    runs.train(shutil.copy(out / "config.yaml", tmp_path), again).expect(0)
    assert runs.history(again) == runs.history(out)
    runs.assert_same_tensors(again / "model", out / "model")

    train("train.stop=30 seconds").expect(0)
    assert runs.history(out)[-1]["step"] == pytest.approx(1.5 * steps, abs=0.5)
    assert stored(out)["schedule"] == measured["schedule"]


def test_the_ranks_agree_and_the_bundle_has_the_steps(recipe, out):
    arguments = runs.train_arguments(recipe, out, *BRIEF, "train.stop=10 seconds")
    skewed = {0: [StepsTake(1)], 1: [StepsTake(3)]}
    for ended in on_ranks(2, command, *arguments, faults=skewed):
        ended.expect(0)
    config, last = stored(out / "model"), runs.history(out)[-1]["step"]
    assert config["train"]["stop"] == config["schedule"]["total"]
    assert (config["train"]["stop"], last) == ("10 steps", 10)
    assert "train.stop: 10 seconds is now 10 steps" in (out / "train.1.log").read_text()


def test_a_budget_that_ends_in_a_first_stage_warns_and_is_measured_later(tmp_path, out):
    recipe = runs.write_recipe(tmp_path, TUNING)
    runs.write_jsonl(tmp_path / "train.jsonl", fitting.short_rows(2))
    runs.write_jsonl(tmp_path / "dev.jsonl", fitting.short_rows(1))
    short = runs.train(recipe, out, "train.stop=2 seconds", faults=[StepsTake(1)]).expect(0)
    assert "ended the run at step 2, and the first 3 steps only prepare" in short.stderr
    assert stored(out)["schedule"]["total"] is None
    runs.train(recipe, out, "train.stop=8 seconds", faults=[StepsTake(2)]).expect(0)
    assert (stored(out)["schedule"]["decay_from"], stored(out)["train"]["stop"]) == (4, "5 steps")
