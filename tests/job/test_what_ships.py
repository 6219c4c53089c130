"""The bundle is the best model, and the run says what is true of it."""

import json

import pytest
import yaml

from paddlespeech_ckpt import BestValueTrigger, Snapshot
from paddlespeech_ckpt.checkpoint.direction import direction_of
from paddlespeech_ckpt.recipe.loading import load_recipe
from tests.support import runs
from tests.support.processes import cli
from tests.support.runs import train

# The score rises with every validation, so the last step has the highest, and step 5 the lowest.
MODULE = """\
from paddlespeech_ckpt import AsrTask

class Rising(AsrTask):
    metric = "dev/accuracy"
    calls = 0

    def score(self, model, batch):
        Rising.calls += 1
        return {"accuracy": Rising.calls, "oomph": Rising.calls}
"""


@pytest.fixture
def rising(recipe, tmp_path):
    (tmp_path / "rising.py").write_text(MODULE)
    text = f"extends: {recipe}\ntask: rising:Rising\ncheckpoint: {{metric: null}}"
    (tmp_path / "own.yaml").write_text(text)
    return tmp_path / "own.yaml"


def shipped(run):
    return json.loads((run / "results.json").read_text())["model"]["steps"]


@pytest.mark.parametrize(
    ("mode", "names"),
    [
        ("max", ["dev/accuracy", "dev/calls/acc", "top5_accuracy", "dev/macro-F1", "dev/si_snr"]),
        ("min", ["dev/wer", "dev/accuracy/loss", "val_loss", "dev/mel_distance", "dev/per"]),
        (None, ["dev/score", "dev/neg_loss", "dev/words_per_second", "dev/accuracy_error"]),
    ],
)
def test_the_usual_names_have_a_direction(mode, names):
    assert {direction_of(name) for name in names} == {mode}


def test_the_highest_accuracy_ships(rising, out):
    train(rising, out).expect(0)
    assert shipped(out) == [12]


def test_an_unknown_metric_needs_a_mode(rising, out):
    assert "Set checkpoint.mode" in train(rising, out, "checkpoint.metric=dev/oomph").refusal()
    train(rising, out, "checkpoint.metric=dev/oomph", "checkpoint.mode=min").expect(0)
    assert shipped(out) == [5]


def test_a_finished_run_ships_again_when_its_direction_is_corrected(rising, out):
    train(rising, out, "checkpoint.mode=min").expect(0)
    assert shipped(out) == [5]
    train(rising, out).expect(0)
    assert shipped(out) == [12]


def test_a_mode_does_not_outlive_its_metric(recipe, tmp_path):
    printed = cli("recipes", recipe).expect(0).stdout
    (tmp_path / "edited.yaml").write_text(printed.replace("dev/loss", "dev/accuracy"))
    assert load_recipe(str(tmp_path / "edited.yaml")).checkpoint.retention().mode == "max"
    (tmp_path / "base.yaml").write_text(printed.replace("mode: null", "mode: min"))
    changed = load_recipe(str(tmp_path / "base.yaml"), ["checkpoint.metric=dev/accuracy"])
    assert changed.checkpoint.retention().mode == "max"


def test_scripts_and_ckpt_know_the_direction_too(rising, out):
    assert Snapshot(keep_best=1, metric="eval/accuracy").retention.mode == "max"
    assert BestValueTrigger("eval/accuracy").mode == "max"
    keys = ("checkpoint.metric=dev/oomph", "checkpoint.mode=min", "checkpoint.keep_best=-1")
    train(rising, out, *keys).expect(0)
    cli("ckpt", "prune", out, "--keep-latest=1", "--keep-best=2", "--metric=dev/accuracy").expect(0)
    assert runs.saved_steps(out) == [10, 12]


def test_a_finished_run_reports_the_rate_that_it_was_trained_with(recipe, finished):
    keys = ("optimizer.lr=0.5", "schedule.name=constant", "decode.beam_size=2")
    stderr = train(recipe, finished, *keys).expect(0).stderr
    assert "no step is left for this change to apply to: optimizer.lr was 0.003" in stderr
    for path in (finished / "config.yaml", finished / "model/config.yaml"):
        stored = yaml.safe_load(path.read_text())
        assert stored["optimizer"]["lr"] == 0.003
        assert stored["schedule"]["name"] == "warmup_cosine"
        assert stored["decode"]["beam_size"] == 2


@pytest.mark.parametrize(("rate", "is_worse"), [(0.003, False), (30, True)])
def test_a_fine_tune_that_ends_worse_says_so(trained, out, rate, is_worse):
    recipe, source = trained("vocoder")
    keys = (f"optimizer.lr={rate}", "train.stop=2 steps", "train.max_loss_ratio=null")
    arguments = runs.train_arguments(recipe, out, *keys, "schedule.warmup=0 steps")
    stderr = cli(*arguments, "--init-from", source).expect(0).stderr
    results = json.loads((out / "results.json").read_text())
    before, after = (part["dev"]["mel_distance"] for part in (results["untuned"], results))
    assert (after > before) == is_worse
    assert ("worse than the untuned one on dev" in stderr) == is_worse


def test_a_dev_set_that_is_too_small_says_so(recipe, unbroken, out):
    assert "dev set is too small" in (unbroken() / "train.log").read_text()
    keys = (f"data.dev={runs.SAMPLE / 'dev.jsonl'}", "train.stop=1 step")
    assert "too small" not in train(recipe, out, *keys).expect(0).stderr
