import json

import numpy as np
import pytest
import soundfile

from paddlespeech_ckpt.fault_points import Point
from paddlespeech_ckpt.training.extensions import watchdog
from tests.support import runs
from tests.support.faults import (
    At,
    Every,
    FakeClock,
    NanLoss,
    Raise,
    at_step,
    hang,
)
from tests.support.processes import command, on_ranks
from tests.support.runs import checkpoints, saved_steps, train

EVERY_STEP = ("checkpoint.every=1 step", "checkpoint.keep_latest=-1", "train.ema=null")


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_nan_on_one_rank_skips_the_step_on_all(recipe, out, ranks):
    arguments = runs.train_arguments(recipe, out, "train.stop=4 steps", *EVERY_STEP)
    for ended in on_ranks(ranks, command, *arguments, faults={ranks - 1: [NanLoss({3})]}):
        assert "skipped step 3," in ended.expect(0).stderr
    _, second, third, fourth = checkpoints(out)
    runs.assert_same_tensors(second, third)
    assert all(np.isfinite(array).all() for array in runs.tensors(fourth).values())
    assert json.loads((out / "results.json").read_text())["skipped_steps"] == 1
    assert runs.history(out)[-1]["train/skipped"] == 1


def test_a_run_of_nans_fails_with_the_checkpoints_intact(recipe, out):
    faults = [NanLoss(range(4, 12))]
    failed = train(recipe, out, "train.max_skipped=6", faults=faults).expect(1)
    assert "6 steps in a row" in failed.stderr
    assert "Traceback" not in failed.stderr
    for step in checkpoints(out):
        assert all(np.isfinite(array).all() for array in runs.tensors(step).values())
    assert "Resuming from step 3" in train(recipe, out).expect(0).stderr


def test_a_cpu_says_that_it_computes_in_fp32(recipe, unbroken, out):
    stderr = train(recipe, out, "train.precision=fp16").expect(0).stderr
    assert "train.precision is fp16, but cpu computes in fp32" in stderr
    assert runs.history(out) == runs.history(unbroken())


def test_out_of_memory_comes_before_the_first_step_and_names_the_key(recipe, out):
    message = train(recipe, out, faults=[Every(Point.BACKWARD, Raise(MemoryError()))]).refusal()
    assert "out of memory on the utterance 'train_0" in message
    assert "data.max_seconds" in message
    assert not (out / "metrics.jsonl").exists()


def test_an_error_in_loading_names_the_utterance(recipe, out):
    # It comes after the dry run, so the error has to pass from the prefetching thread.
    fault = At(Point.LOAD_EXAMPLE, Raise(OSError("gone")), utterance="train_007")
    stderr = train(recipe, out, faults=[at_step(1, fault.install)]).expect(1).stderr
    assert f"'train_007' ({recipe.parent / 'train.jsonl'}:8): OSError: gone" in stderr


def test_on_error_saves_a_step_that_an_extension_interrupted(recipe, unbroken, out):
    fault = At(Point.RUN_EXTENSION, Raise(KeyError()), name="EMA", step=8)
    train(recipe, out, "checkpoint.on_error=true", faults=[fault]).expect(1)
    assert saved_steps(out)[-1] == 8
    train(recipe, out).expect(0)
    runs.assert_same_run(out, unbroken())


class WatchdogTime:
    """An action that takes `seconds` on the watchdog's clock, on which nothing else takes time."""

    def __init__(self, seconds):
        self._seconds = seconds

    def install(self):
        self._clock = watchdog.time = FakeClock()

    def __call__(self):
        self._clock.advance(self._seconds, seen_by="watchdog")


def test_the_watchdog_prints_the_stacks_and_fails(recipe, out):
    too_long = WatchdogTime(1)
    faults = [too_long, at_step(2, too_long), at_step(2, hang)]
    hung = train(recipe, out, "train.hang_timeout=1 second", faults=faults)
    assert "finished no step for 1 s" in hung.expect(1).stderr
    assert "faults.py" in hung.stderr
    assert "loader.py" in hung.stderr  # the prefetching thread's stack


def test_a_long_validation_does_not_trip_the_watchdog(recipe, out, tmp_path):
    dev = runs.write_jsonl(tmp_path / "dev.jsonl", runs.sample_rows("dev", 12))
    options = ("train.hang_timeout=0.1 seconds", "train.stop=2 steps", f"data.dev={dev}")
    slow = WatchdogTime(0.04)
    train(recipe, out, *options, faults=[slow, Every(Point.EVALUATE_BATCH, slow)]).expect(0)


def test_a_metric_that_nothing_reports_is_refused_before_training(recipe, out):
    message = train(recipe, out, "checkpoint.metric=dev/wre").refusal()
    assert "--set checkpoint.metric=dev/wre" in message
    assert "Did you mean 'dev/wer'" in message
    assert not checkpoints(out)


def test_an_utterance_longer_than_a_batch_is_named(recipe, out):
    stderr = train(recipe, out, "data.batch_seconds=2", "train.stop=1 step").expect(0).stderr
    rows = runs.sample_rows("train", 12)
    seconds = {row["id"]: soundfile.info(row["audio"]).duration / 0.9 for row in rows}
    count = sum(length > 2 for length in seconds.values())
    assert f"{count} training utterances are longer than data.batch_seconds (2)" in stderr
    assert f"The longest is {max(seconds, key=seconds.get)}" in stderr
