"""Whatever ends a run, the same command finishes it as if nothing had happened."""

import json
import shutil
import signal

import pytest

from paddlespeech_ckpt.checkpoint.folder import OTHER_TENSORS, WEIGHTS
from paddlespeech_ckpt.fault_points import Point
from tests.support import runs
from tests.support.faults import (
    KILL,
    At,
    LimitFileSize,
    Signal,
    StepsTake,
    at_step,
    hang,
    kill_at_step,
)
from tests.support.processes import Process, command, on_ranks, wait_until
from tests.support.runs import assert_same_run, checkpoints, contents, saved_steps, train

SECOND = "step_00000005"  # the tiny recipe saves at steps 3, 5, 6, 9, 10 and 12

KILLS = {
    "before any checkpoint": kill_at_step(3),
    "in warm-up": kill_at_step(4),
    "at an epoch's end": kill_at_step(6),
    "mid-epoch": kill_at_step(9),
    "in validation": [At(Point.EVALUATE_BATCH, KILL, step=5, batch=2)],
    "before the tensors are written": [At(Point.WRITE_TENSORS, KILL, folder=SECOND, file=WEIGHTS)],
    "between two tensor files": [At(Point.WRITE_TENSORS, KILL, folder=SECOND, file=OTHER_TENSORS)],
    "before the manifest": [At(Point.WRITE_MANIFEST, KILL, folder=SECOND)],
    "before the rename": [At(Point.RENAME_FOLDER, KILL, folder=SECOND)],
    "before the index": [At(Point.INDEX_CHECKPOINT, KILL, folder=SECOND)],
    "before pruning": [At(Point.PRUNE_CHECKPOINT, KILL, folder="step_00000003")],
    "while pruning": [At(Point.DELETE_FOLDER, KILL, folder="step_00000003")],
    "before the bundle": [At(Point.RENAME_FOLDER, KILL, folder="model")],
    "before the results": [At(Point.WRITE_FILE, KILL, file="results.json")],
}
ON_TWO_RANKS = [
    "in warm-up",
    "at an epoch's end",
    "before the manifest",
    "before the index",
    "before the results",
]


@pytest.mark.parametrize(
    ("ranks", "victim", "moment"),
    [*((1, 0, m) for m in KILLS), *((2, 0, m) for m in ON_TWO_RANKS), (2, 1, "mid-epoch")],
)
def test_a_killed_run_ends_bit_for_bit_like_an_unbroken_one(
    recipe, unbroken, out, ranks, victim, moment
):
    arguments = runs.train_arguments(recipe, out)
    killed = on_ranks(ranks, command, *arguments, faults={victim: KILLS[moment]})
    killed[victim].expect(-signal.SIGKILL)
    assert all(ended.code for ended in killed)
    assert not (out / "results.json").exists()
    had = saved_steps(out)

    again = [ended.expect(0) for ended in on_ranks(ranks, command, *arguments)]

    assert (
        (f"Resuming from step {had[-1]} " in again[0].stderr)
        if had
        else ("Resuming" not in again[0].stderr)
    )
    assert "bit for bit" not in again[0].stderr
    assert_same_run(out, unbroken(ranks))
    assert not list(out.rglob(".partial*"))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGINT])
def test_a_signal_finishes_the_step_and_saves(recipe, unbroken, out, number):
    stopped = train(recipe, out, faults=[at_step(7, Signal(number))]).expect(75)
    assert number.name in stopped.stderr
    assert saved_steps(out)[-1] == 7
    train(recipe, out).expect(0)
    assert_same_run(out, unbroken())


@pytest.mark.parametrize("step", [5, 12], ids=["at an epoch's end", "after the last step"])
def test_a_signal_cuts_validation_short_and_the_rerun_does_it(recipe, unbroken, out, step):
    fault = At(Point.EVALUATE_BATCH, Signal(signal.SIGTERM, times=2), step=step, batch=1)
    train(recipe, out, faults=[fault]).expect(75)
    manifest = json.loads((checkpoints(out)[-1] / "manifest.json").read_text())
    assert manifest["iteration"] == step
    assert "dev/loss" not in manifest["metrics"]
    train(recipe, out).expect(0)
    assert_same_run(out, unbroken())


def test_a_second_ctrl_c_leaves_at_once(recipe, out):
    train(recipe, out, faults=[at_step(2, Signal(signal.SIGINT, times=2))]).expect(-signal.SIGINT)
    assert not checkpoints(out)


def test_a_signal_before_training_is_a_resumable_stop(recipe, out):
    fault = At(Point.PREPARE_DATA, Signal(signal.SIGTERM))
    assert "Traceback" not in train(recipe, out, faults=[fault]).expect(75).stderr


def test_the_time_limit_stops_the_run_resumably(recipe, out):
    stopped = train(recipe, out, "train.time_limit=1 hour", faults=[StepsTake(600)]).expect(75)
    assert "time limit" in stopped.stderr
    assert saved_steps(out)[-1] == 4  # Two more steps would leave no time for the last save.
    train(recipe, out).expect(0)


def test_saves_and_stops_by_the_clock(recipe, out):
    clock = ["train.stop=70 seconds", "schedule.total=9 steps", "checkpoint.every=0.5 minutes"]
    options = [*clock, "checkpoint.keep_latest=-1", "checkpoint.keep_best=0"]
    train(recipe, out, *options, faults=[StepsTake(20)]).expect(0)
    assert saved_steps(out) == [2, 3, 4]  # after 40, 60 and 80 seconds
    assert "is finished" in train(recipe, out, *options).expect(0).stderr


DAMAGE = {
    "truncated": lambda step: (step / "state.safetensors").write_bytes(b"\0" * 9),
    "a flipped bit": lambda step: runs.flip_bit(step / "weights.safetensors"),
    "a missing file": lambda step: (step / "tokens.txt").unlink(),
    "a flipped bit in the manifest": lambda step: runs.flip_bit(step / "manifest.json", 40),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(recipe, unbroken, finished, damage):
    *_, before, newest = checkpoints(finished)
    DAMAGE[damage](newest)
    left = contents(newest)
    stderr = train(recipe, finished).expect(0).stderr
    assert "warning: damaged checkpoint" in stderr
    assert f"resuming from {before.name}" in stderr
    assert contents(newest.with_name(f"damaged_{newest.name}")) == left
    assert_same_run(finished, unbroken())


def test_with_every_checkpoint_damaged_nothing_starts_and_nothing_changes(recipe, finished):
    for step in checkpoints(finished):
        runs.flip_bit(step / "weights.safetensors")
    before = contents(finished)
    for _ in range(2):
        assert "every checkpoint" in train(recipe, finished).refusal()
    assert contents(finished) == before


def test_a_newer_format_is_refused(recipe, finished):
    manifest = checkpoints(finished)[-1] / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    before = contents(finished)
    assert "Upgrade" in train(recipe, finished).refusal()
    assert contents(finished) == before


def test_a_full_disk_is_a_clear_error_and_the_run_resumes(recipe, unbroken, out):
    full = At(Point.WRITE_TENSORS, LimitFileSize(6000), folder=SECOND)
    quiet = "train.log_every=100 steps"
    failed = train(recipe, out, quiet, faults=[full]).expect(1)
    assert "error: cannot" in failed.stderr
    assert "Free some space" in failed.stderr
    assert saved_steps(out) == [3]
    assert not list(out.rglob(".partial*"))
    train(recipe, out).expect(0)
    runs.assert_same_tensors(checkpoints(out)[-1], checkpoints(unbroken())[-1])


def test_a_copied_run_resumes_and_leaves_the_original_alone(recipe, unbroken, out, tmp_path):
    train(recipe, out, faults=kill_at_step(8))
    original = contents(out)
    copy = shutil.copytree(out, tmp_path / "another place" / "副本")
    train(recipe, copy).expect(0)
    assert contents(out) == original
    assert_same_run(copy, unbroken())


def test_a_second_process_on_the_same_run_is_refused(recipe, out):
    arguments = runs.train_arguments(recipe, out)
    first = Process(command, *arguments, faults=[at_step(5, hang)])
    wait_until(lambda: checkpoints(out))
    assert "in use by another process" in train(recipe, out).refusal()
    first.kill()
    train(recipe, out).expect(0)


def test_a_finished_run_only_says_so(recipe, finished):
    before = contents(finished)
    assert "is finished" in train(recipe, finished).expect(0).stderr
    assert contents(finished) == before


def test_other_threads_bring_a_notice(recipe, finished):
    again = train(recipe, finished, "train.stop=13 steps", env={"OMP_NUM_THREADS": "2"}).expect(0)
    assert "threads 1 -> 2" in again.stderr


@pytest.mark.parametrize(
    "overrides",
    [
        [
            "schedule.name=plateau",
            "schedule.patience=1",
            "checkpoint.mode=max",
            "train.validate_every=2 steps",
        ],
        ["optimizer.name=sgd"],
        ["train.patience=3", "checkpoint.mode=max", "train.validate_every=2 steps"],
    ],
    ids=["plateau", "momentum", "early stopping"],
)
def test_state_beside_the_weights_resumes_too(recipe, tmp_path, out, overrides):
    train(recipe, tmp_path / "unbroken", *overrides).expect(0)
    train(recipe, out, *overrides, faults=kill_at_step(8)).expect(-signal.SIGKILL)
    train(recipe, out, *overrides).expect(0)
    assert_same_run(out, tmp_path / "unbroken")
    assert "is finished" in train(recipe, out, *overrides).expect(0).stderr
