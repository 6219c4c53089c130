"""A time in `train.stop`, with a schedule that needs the last step."""

import shutil
from types import SimpleNamespace

import pytest
import yaml

from paddlespeech_ckpt.fault_points import Point
from paddlespeech_ckpt.recipe.time_budget import TimeBudget
from tests.support import runs
from tests.support.faults import Every, Sleep, at_step, kill_at_step
from tests.support.processes import command, on_ranks

BRIEF = ("schedule.warmup=1 step", "train.validate_every=100 epochs", "train.log_every=1 step")


def stored(run):
    return yaml.safe_load((run / "config.yaml").read_text())


def measure(cost_of_step, trained_at=lambda step: True):
    """The result for a budget of 100 seconds."""
    results, state = [], SimpleNamespace(iteration=0)
    trainer = SimpleNamespace(updater=SimpleNamespace(state=state), elapsed=0)
    saved = {"began": None}
    while not results:
        state.iteration += 1
        trainer.elapsed += cost_of_step(state.iteration)
        budget = TimeBudget(100, trained_at, results.append)  # as if resumed at every step
        budget.set_state_dict(saved)
        budget(trainer)
        saved = budget.state_dict()
    return results[0].step, round(100 * results[0].steps_per_second)


def test_the_steps_fill_the_budget():
    assert measure(lambda step: 0.5) == (21, 200)
    assert measure(lambda step: 20 if step == 1 else 0.5) == (21, 161)
    assert measure(lambda step: 150) == (1, 1)
    late_discriminator = measure(lambda step: 0.25 if step <= 80 else 2, lambda step: step > 80)
    assert late_discriminator == (85, 120)
    assert measure(lambda step: 1, lambda step: step > 500) == (100, 100)


def test_kills_during_and_after_the_measurement_change_nothing(recipe, out, tmp_path):
    def train(*overrides, faults=()):
        options = *BRIEF, "train.stop=20 seconds", "checkpoint.every=2 steps", *overrides
        return runs.train(recipe, out, *options, faults=faults)

    train(faults=kill_at_step(3)).expect(-9)
    assert stored(out)["schedule"]["total"] is None
    # A slow third step ends the measurement, and only the measurement asks for its checkpoint.
    train(faults=[at_step(3, Sleep(2)), *kill_at_step(4)]).expect(-9)
    measured = stored(out)
    assert runs.saved_steps(out)[-1] == measured["schedule"]["decay_from"] == 3
    steps = int(measured["train"]["stop"].split()[0])
    assert 3 < steps < 22
    train().expect(0)  # far faster than what was measured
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
    arguments = runs.train_arguments(recipe, out, *BRIEF, "train.stop=1 second")
    for ended in on_ranks(2, command, *arguments, faults={1: [Every(Point.STEP, Sleep(0.1))]}):
        ended.expect(0)
    config, last = stored(out / "model"), runs.history(out)[-1]["step"]
    assert config["train"]["stop"] == config["schedule"]["total"]
    assert config["train"]["stop"].split()[0] == str(last)
    assert f"train.stop: 1 second is now {last} step" in (out / "train.1.log").read_text()
