"""Steps between two regular saves are not lost to the clock or to an error."""

import json

import pytest

from paddlespeech_ckpt.fault_points import Point
from tests.support import runs
from tests.support.faults import KILL, At, Raise, StepsTake, at_step, kill_at_step
from tests.support.processes import cli, command, on_ranks
from tests.support.runs import saved_steps, train

RARELY = ("checkpoint.every=100 epochs", "checkpoint.keep_best=0", "checkpoint.keep_latest=-1")


@pytest.mark.parametrize(
    ("keys", "saved"),
    [
        ((), [4, 8, 12]),
        (("checkpoint.every=5 steps",), [4, 5, 9, 10, 12]),
        (("checkpoint.every=40 minutes",), [10, 12]),
        (("checkpoint.max_unsaved=null",), [12]),
    ],
)
def test_a_long_epoch_is_saved_every_quarter_of_an_hour(recipe, out, keys, saved):
    train(recipe, out, *RARELY, *keys, faults=[StepsTake(4 * 60)]).expect(0)
    assert saved_steps(out) == saved


@pytest.mark.parametrize(("count", "failing"), [(1, 0), (2, 0), (2, 1)])
def test_an_error_in_validation_saves_first(recipe, unbroken, out, count, failing):
    arguments = runs.train_arguments(recipe, out)
    fault = At(Point.EVALUATE_BATCH, Raise(ValueError("a damaged sample")), step=5)
    for ended in on_ranks(count, command, *arguments, faults={failing: [fault]}):
        assert "a damaged sample" in ended.expect(1).stderr
    assert saved_steps(out)[-1] == 5
    for ended in on_ranks(count, command, *arguments):
        assert "Resuming from step 5" in ended.expect(0).stderr
    runs.assert_same_run(out, unbroken(count))


def test_a_step_that_is_completed_by_several_resumes_is_logged_once(recipe, unbroken, out):
    fault = At(Point.EVALUATE_BATCH, Raise(ValueError("a damaged sample")), step=5)
    train(recipe, out, faults=[fault]).expect(1)
    train(recipe, out, faults=[At(Point.RUN_EXTENSION, KILL, name="snapshot", step=5)])
    assert "Resuming from step 5" in train(recipe, out).expect(0).stderr
    runs.assert_same_run(out, unbroken())


def test_an_error_inside_a_step_saves_nothing(recipe, out):
    train(recipe, out, *RARELY, faults=[at_step(4, Raise(ValueError("broken")))]).expect(1)
    assert saved_steps(out) == []


@pytest.mark.parametrize(
    ("hook", "message"),
    [
        ("def preview(self, model, batch): raise KeyError('in preview')", "in preview"),
        ("def test(self, model, batch): raise KeyError('in test')", "in test"),
        ("def summarise(self, results): raise KeyError('in summarise')", "in summarise"),
        ("def summarise(self, results): return {'names': {1}}", "fits into results.json"),
        ("def decode(self, model, batch): raise KeyError('in decode')", "in decode"),
    ],
)
def test_a_broken_hook_is_met_before_the_first_step(recipe, out, tmp_path, hook, message):
    module = f"from paddlespeech_ckpt import AsrTask\nclass Broken(AsrTask):\n    {hook}\n"
    (tmp_path / "broken.py").write_text(module)
    (tmp_path / "own.yaml").write_text(f"extends: {recipe}\ntask: broken:Broken")
    ended = train(tmp_path / "own.yaml", out)
    assert ended.code
    assert message in ended.stderr
    assert not (out / "metrics.jsonl").exists()


def test_going_back_acts_once_although_the_machine_changes(recipe, finished, tmp_path):
    def go_back(*keys, **options):
        return cli(*runs.train_arguments(recipe, finished, *keys), "--resume-from=10", **options)

    go_back("checkpoint.every=1 step", faults=kill_at_step(12))
    keys = (f"data.cache={tmp_path / 'cache'}", "data.workers=1", "train.log_every=1 step")
    assert "Resuming from step 11" in go_back(*keys).expect(0).stderr
    assert json.loads((finished / "results.json").read_text())["step"] == 12
