"""`train --find-lr`: its rule on made-up losses, and the command."""

import math
import re
import shlex

import numpy as np
import pytest
from PIL import Image

from paddlespeech_ckpt.job.rate_finder import plots
from paddlespeech_ckpt.job.rate_finder.command import overrides_for
from paddlespeech_ckpt.job.rate_finder.sweep import Sweep
from paddlespeech_ckpt.job.rate_finder.trials import Trials
from paddlespeech_ckpt.recipe.loading import load_recipe
from tests.support import runs
from tests.support.processes import ROOT, Launcher, cli

GROUPS = "optimizer.groups=[{layers: [output, 'sub*'], lr: 6e-4}]"


def made_up(level_at, seed=0):
    """Batches differ tenfold, and every trial has some noise of its own."""
    rng = np.random.default_rng(seed)
    lengths = rng.uniform(1, 10, 60)
    return lambda rate: lengths * level_at(rate) * rng.normal(1, 0.02, 60)


def valley(rate):
    """It falls at any rate, is lowest at 0.01, collapses to a plateau, and explodes."""
    if rate >= 1:
        return math.inf
    return 60 if rate > 0.01 else 100 - 60 * (rate / 0.01) ** 0.3


def plateau(rate):
    """As a fresh CTC model does, it learns only to write blanks."""
    return 300 if rate > 0.05 else max(30, 250 * (1 - rate / 3e-4))


@pytest.mark.parametrize("first_rate", [1e-6, 2e-4, 3e-3, 0.1, 3])
@pytest.mark.parametrize("seed", range(3))
def test_the_suggestion_does_not_depend_on_the_first_rate_or_on_luck(first_rate, seed):
    assert Sweep(made_up(valley, seed), first_rate).suggestion() == 3e-3
    assert Sweep(made_up(plateau, seed), first_rate).suggestion() == 3e-3


@pytest.mark.parametrize(
    ("level_at", "reason"),
    [
        (lambda rate: 5, "no rate lowers the loss"),
        (lambda rate: 5 + 1e4 * rate, "no rate lowers the loss"),
        (lambda rate: 1 / (1 + 1e3 * rate), "the loss does not rise at any rate"),
        (lambda rate: 9 + rate if rate > 0.1 else 1 if rate else 5, "the lowest rates do as well"),
        (lambda rate: math.inf, "the loss is not finite"),
    ],
)
def test_a_sweep_that_shows_nothing_says_so(level_at, reason):
    sweep = Sweep(made_up(level_at), 1e-3)
    assert sweep.suggestion() is None
    assert sweep.why_nothing().startswith(reason)
    assert not any("suggested" in line for line in plots.bars(sweep))


def test_a_plateau_is_told_from_a_valley():
    assert Sweep(made_up(valley), 1e-3).good_rates() == [0.01]
    assert Sweep(made_up(plateau), 1e-3).good_rates() == [3e-4, 1e-3, 3e-3, 0.01, 0.03]


def test_a_batch_that_fails_at_every_rate_is_left_out():
    losses_at = made_up(valley)
    spoiled = np.where(np.arange(60) == 55, math.inf, 0)
    assert Sweep(lambda rate: losses_at(rate) + spoiled, 1e-3).suggestion() == 3e-3


def test_negative_losses_are_compared_too():
    assert Sweep(made_up(lambda rate: valley(rate) - 120), 1e-3).suggestion() == 3e-3


def test_the_suggested_flags_train_as_the_trial_did(recipe, out):
    keys = [GROUPS]
    given = load_recipe(str(recipe), keys, None)
    trials = Trials(given, None, 6)
    untrained = trials.losses_at(0)
    assert math.isinf(trials.losses_at(1e38)[-1])
    losses = trials.losses_at(0.03)
    assert losses[0] == untrained[0]

    flags = shlex.split(overrides_for(0.03, given.optimizer))
    same = ("train.stop=6 steps", "train.log_every=1 step", "schedule.name=constant")
    arguments = runs.train_arguments(recipe, out, *keys, *same, "schedule.warmup=2 steps")
    cli(*arguments, *flags).expect(0)
    assert [row["train/loss"] for row in runs.history(out)] == pytest.approx(losses, rel=1e-5)


def find(recipe, out, *overrides, **options):
    return cli(*runs.train_arguments(recipe, out, *overrides), "--find-lr", 9, **options)


def test_it_prints_and_plots_and_leaves_a_run_alone(recipe, finished):
    before = runs.contents(finished)
    ended = find(recipe, finished, "optimizer.lr=0.03").expect(0)
    (rate,) = re.findall(r"(?m)^ *(\S+) .*# suggested$", ended.stdout)
    assert f"Suggested: --set optimizer.lr={rate}\n" in ended.stdout
    with Image.open(finished.with_name("finished.lr.png")) as picture:
        assert picture.format == "PNG"
    assert runs.contents(finished) == before


def test_a_gan_is_refused(tmp_path, out):
    recipe = runs.write_recipe(tmp_path, runs.TINY_BY_TASK["vocoder"])
    assert "beside a discriminator" in find(recipe, out).refusal()


@pytest.mark.parametrize("flags", [["--resume-from=3"], ["--dry-run"], ["--find-lr=2"]])
def test_flags_that_do_not_go_with_it_are_refused(recipe, out, flags):
    assert "--find-lr" in cli(*runs.train_arguments(recipe, out), "--find-lr", *flags).refusal()


@pytest.mark.slow
def test_under_the_launcher_rank_zero_prints_one_sweep_of_lora(tmp_path, out):
    recipe = runs.write_recipe(tmp_path, runs.TINY_BY_TASK["conformer"])
    arguments = (ROOT / "recipes/train.py", recipe, "--out", out, "--find-lr", 6)
    arguments += ("--set", "train.lora={rank: 2}", "--set", "optimizer.lr=0.1")
    output = Launcher(tmp_path / "log", ["--nproc_per_node", 2], *arguments).wait().expect(0).stderr
    assert output.count("# untrained") == 1
    assert not out.exists()
