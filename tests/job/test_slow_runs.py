"""Real runs that are slow on purpose. Each cause is a sleep far longer than a tiny step."""

import re
import threading
import time

import pytest

from paddlespeech_ckpt.fault_points import Point
from paddlespeech_ckpt.training.extensions import slowdown_notice
from tests.support import runs
from tests.support.faults import Every, Sleep
from tests.support.processes import cli, command, on_ranks

RARELY = ("checkpoint.every=99 steps", "train.validate_every=99 steps")
LONG_PASSES = Every(Point.BACKWARD, Sleep(0.2))
SLOW_DISK = Every(Point.WRITE_MANIFEST, Sleep(0.5))


def advice_of(recipe, out, *overrides, faults):
    arguments = runs.train_arguments(recipe, out, *RARELY, *overrides)
    ended = cli(*arguments, "--profiler-options=batch_range=[1,4]", faults=faults).expect(0)
    return "\n".join(re.findall(r"(?m)^Advice: (.*)", ended.stderr))


def sleep_in_the_loader():
    if threading.current_thread() is not threading.main_thread():  # Spare the dry run.
        time.sleep(0.4)


def test_a_starved_loader_is_named(recipe, out):
    advice = advice_of(recipe, out, faults=[Every(Point.LOAD_EXAMPLE, sleep_in_the_loader)])
    assert re.search(r"training waits for data \d+% of the time\. .*data\.workers", advice)


def test_slow_saves_are_named(recipe, out):
    advice = advice_of(recipe, out, "checkpoint.every=1 step", faults=[SLOW_DISK])
    assert re.search(r"waits for saves \d+% of the time\. Raise checkpoint.every from 1 ", advice)


def test_padding_is_named(recipe, out):
    advice = advice_of(recipe, out, "data.batch_seconds=60", faults=[LONG_PASSES])
    assert "Set data.batch_seconds to 30 and train.microbatches to 4" in advice


def test_a_healthy_run_gets_no_advice(recipe, out):
    assert not advice_of(recipe, out, faults=[LONG_PASSES])


class ImpatientNotice:
    """The notice judges the steps from 2 to 4, and minds a loss of any length."""

    def install(self):
        slowdown_notice._FIRST_STEPS = 1
        slowdown_notice._FEWEST_STEPS = 3
        slowdown_notice._LEAST_LOST_SECONDS = 0


def test_the_profile_and_an_ordinary_run_name_the_same_slow_rank(recipe, out):
    arguments = runs.train_arguments(recipe, out, *RARELY)
    arguments.append("--profiler-options=batch_range=[1,4]")
    faults = {0: [ImpatientNotice()], 1: [ImpatientNotice(), Every(Point.BACKWARD, Sleep(1))]}
    first, second = (ended.expect(0) for ended in on_ranks(2, command, *arguments, faults=faults))
    assert "Slowest rank: 1, " in first.stderr
    assert "Advice: training waits for rank 1, " in first.stderr
    assert first.stderr.count("warning: training waits for rank 1, ") == 1
    assert "warning: training waits" not in second.stderr


def test_profiling_changes_no_result(recipe, unbroken, out):
    profile = "--profiler-options=batch_range=[0,11];exit_on_finished=false"
    stderr = cli(*runs.train_arguments(recipe, out), profile).expect(0).stderr
    runs.assert_same_run(out, unbroken())
    for start in ("forward ", "waiting for data ", "saves ", "output ", "Padding: ", "Achieved: "):
        assert f"\n{start}" in stderr


@pytest.mark.slow
@pytest.mark.parametrize("name", ["conformer", "vits"])
def test_profiling_changes_no_result_of_other_models(trained, out, name):
    recipe, run = trained(name)
    profile = "--profiler-options=batch_range=[0,8];exit_on_finished=false"
    cli(*runs.train_arguments(recipe, out), profile).expect(0)
    runs.assert_same_tensors(runs.checkpoints(out)[-1], runs.checkpoints(run)[-1])
