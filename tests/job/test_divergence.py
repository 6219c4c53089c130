import json
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddlespeech_ckpt import RunError, Snapshot, UpdaterState
from paddlespeech_ckpt.training.extensions.divergence import DivergenceMonitor
from tests.support import runs, scripts
from tests.support.faults import NanLoss, kill_at_step
from tests.support.processes import cli, command, on_ranks
from tests.support.runs import history, saved_steps, train

TIGHT = ("checkpoint.every=1 step", "checkpoint.keep_latest=1", "checkpoint.keep_best=0")
RUINOUS = ("optimizer.lr=1e5", "train.stop=200 steps", "train.max_skipped=4", *TIGHT)


def abandoned(run):
    return sorted(path.name for path in (run / "checkpoints").glob("abandoned_*"))


def test_a_ruinous_rate_leaves_the_healthy_checkpoint_and_the_rerun_goes_back(
    recipe, unbroken, finished
):
    failed = train(recipe, finished, *RUINOUS).expect(1)
    assert "goes back to it" in failed.stderr
    assert saved_steps(finished) == [12]
    assert abandoned(finished)
    runs.assert_same_tensors(runs.checkpoints(finished)[0], runs.checkpoints(unbroken())[-1])
    stderr = train(recipe, finished, "train.stop=14 steps").expect(0).stderr
    assert "step 12 is the last healthy one" in stderr
    assert history(finished)[-1]["train/loss"] < 2 * history(unbroken())[-1]["train/loss"]


def test_a_checkpoint_saved_amid_skipped_steps_is_not_the_resume_point(recipe, unbroken, out):
    train(recipe, out, *TIGHT, faults=[NanLoss(range(6, 99)), *kill_at_step(9)])
    assert saved_steps(out) == [4, 8]
    stderr = train(recipe, out).expect(0).stderr
    assert "step 8 was saved amid skipped steps" in stderr
    assert "Resuming from step 4" in stderr
    runs.assert_same_tensors(runs.checkpoints(out)[-1], runs.checkpoints(unbroken())[-1])
    assert history(out) == history(unbroken())


def test_a_damaged_checkpoint_after_a_recovery_leads_past_the_suspect_ones(recipe, out):
    options = (*TIGHT, "checkpoint.keep_latest=5")
    train(recipe, out, *options, "train.stop=10 steps", faults=[NanLoss({7, 8})]).expect(0)
    (runs.checkpoints(out)[-1] / "weights.safetensors").unlink()
    assert "Resuming from step 6" in train(recipe, out, *options).expect(0).stderr


def test_a_run_does_not_finish_amid_bad_steps(recipe, out):
    assert "has diverged" in train(recipe, out, faults=[NanLoss({10, 11, 12})]).expect(1).stderr
    assert not (out / "results.json").exists()


def test_a_script_goes_back_too(out):
    batches = scripts.batches()
    poisoned = [*batches, *batches, *[(x * np.nan, y) for x, y in batches * 8]]
    with pytest.raises(RunError, match="20 steps in a row"):
        scripts.run(out, 40, scripts.make_updater(poisoned), Snapshot(max_size=1))
    assert saved_steps(out) == [6]


def test_resume_from_sets_later_checkpoints_aside_and_acts_once(recipe, out):
    keep_all = runs.train_arguments(recipe, out, "checkpoint.keep_latest=-1")
    cli(*keep_all).expect(0)
    before, later = history(out), [step for step in saved_steps(out) if step > 6]
    assert "Choose from 12, " in cli(*keep_all, "--resume-from=7").refusal()
    assert "hidden was 8" in cli(*keep_all, "--resume-from=6", "--set=model.hidden=9").refusal()
    assert not abandoned(out)

    going_back = (*keep_all, "--resume-from=6", "--set=optimizer.lr=1e-4")
    cli(*going_back, faults=kill_at_step(11))
    assert abandoned(out) == [f"abandoned_step_{step:08d}" for step in later]
    reached = saved_steps(out)[-1]
    assert reached > 6
    assert f"Resuming from step {reached}" in cli(*going_back).expect(0).stderr
    rows = history(out)
    assert [row["step"] for row in rows] == [row["step"] for row in before]
    assert [row == old for row, old in zip(rows, before, strict=True)] == [
        row["step"] <= 6 for row in rows
    ]
    drawn = [point.id for point in runs.curve(out / "visualdl", "train/loss")]
    assert drawn == [row["step"] for row in rows]


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_rollback_lowers_the_rate_and_the_run_finishes(recipe, finished, ranks):
    options = (*RUINOUS, "train.stop=18 steps", "train.max_rollbacks=2")
    arguments = runs.train_arguments(recipe, finished, *options, "train.rollback_factor=1e-8")
    ended = [process.expect(0) for process in on_ranks(ranks, command, *arguments)]
    assert "rolls back to step 12" in ended[0].stderr
    assert "rollback 2 of 2" not in ended[0].stderr
    assert history(finished)[-1]["train/lr"] == pytest.approx(1e5 * 1e-8 * 0.01)
    assert json.loads((finished / "results.json").read_text())["step"] == 18


def suspect_steps(losses):
    monitor, suspect = DivergenceMonitor(10), []
    for step, loss in enumerate(losses, 1):
        updater = SimpleNamespace(state=UpdaterState(step))
        monitor(SimpleNamespace(updater=updater, observation={"train/loss": loss}))
        suspect += [step] * monitor.is_suspect
    return suspect


@given(st.integers(0, 2**32), st.floats(0, 0.7), st.floats(1e-3, 1))
def test_noisy_losses_are_never_suspect(seed, noise, final_share):
    trend = np.geomspace(300, 300 * final_share, 1000)
    assert suspect_steps(trend * np.random.default_rng(seed).lognormal(0, noise, 1000)) == []


def test_a_gans_start_and_a_lone_spike_are_not_suspect():
    assert suspect_steps([20.0] * 50 + [60.0] * 50 + [900.0] + [60.0] * 9) == []
    assert suspect_steps([50.0] + [1e-4] * 300 + [2.0, 2.0, 1e-4]) == []


def test_an_explosion_is_suspect_until_it_passes_and_fatal_if_it_lasts():
    assert suspect_steps([1.0] * 20 + [1e4] * 2 + [1.0] * 5) == [21, 22, 23]
    with pytest.raises(RunError, match="max_loss_ratio"):
        suspect_steps([1.0] * 20 + [1.5**n for n in range(100)])
