"""A device that is too small for a recipe's batches gives the same run, with no key changed."""

import re
import signal
from contextlib import suppress

import numpy as np
import paddle
import pytest

from paddlespeech_ckpt.data.batching.batch import collate, split
from paddlespeech_ckpt.models.table import MODELS
from paddlespeech_ckpt.training.step.updater import RecipeUpdater
from tests.devices.test_every_model import COMMON, OWN, TINY
from tests.devices.test_sharding import assert_same_numbers
from tests.support import runs, simulated
from tests.support.faults import Signal, at_step

LARGE = (
    *OWN["deepspeech2"],
    "model.channels=16",
    "data.mel_bins=80",
    "data.batch_seconds=70",
    "train.stop=4 steps",
    "train.log_every=1 step",
    "checkpoint.every=100 steps",
)
SPLIT = r"a microbatch is split into (\d+) parts"


def peak_of(run):
    return runs.read_jsonl(run / "metrics.jsonl")[-1]["memory/max_mem_allocated"]


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recipe")
    recipe = runs.write_recipe(folder)
    runs.write_jsonl(folder / "train.jsonl", runs.sample_rows("train", 48))
    return recipe


@pytest.fixture(scope="module")
def roomy(recipe, tmp_path_factory):
    run = tmp_path_factory.mktemp("roomy") / "run"
    assert not re.search(SPLIT, simulated.expect(simulated.train(recipe, run, *LARGE)).stderr)
    return run


@pytest.mark.simulated
def test_half_the_memory_gives_the_same_losses(recipe, roomy, out):
    ended = simulated.train(recipe, out, *LARGE, megabytes=int(peak_of(roomy) / 2))
    assert re.search(SPLIT, simulated.expect(ended).stderr)
    assert_same_numbers(out, roomy, 1e-3)


class TakeMemory:
    """As another program on the card would. It leaves `megabytes`."""

    def __init__(self, megabytes):
        self.megabytes = megabytes

    def __call__(self):
        room = paddle.empty([int(self.megabytes * 2**20)], "uint8")
        self.held = []
        with suppress(OSError):
            while True:
                self.held.append(paddle.empty([1 << 16], "uint8"))
        del room


@pytest.mark.simulated
@pytest.mark.slow
@pytest.mark.parametrize("shard", ["false", "true"])
def test_a_lack_on_one_rank_in_mid_run_is_shared_and_remembered(recipe, roomy, out, shard):
    options = (*LARGE, f"train.shard={shard}")
    size = {"ranks": 2, "megabytes": int(3 * peak_of(roomy))}
    faults = {1: [at_step(2, TakeMemory(peak_of(roomy) / 2)), at_step(3, Signal(signal.SIGTERM))]}
    first = simulated.expect(simulated.train(recipe, out, *options, faults=faults, **size), 75)
    resumed = simulated.expect(simulated.train(recipe, out, *options, **size))
    assert re.findall(SPLIT, resumed.stderr) == [re.findall(SPLIT, first.stderr)[-1]]
    assert_same_numbers(out, roomy, 1e-3)
    on_a_larger_card = simulated.train(recipe, out, *options, "train.stop=5 steps", ranks=2)
    assert not re.search(SPLIT, simulated.expect(on_a_larger_card).stderr)


@pytest.mark.simulated
@pytest.mark.slow
def test_an_utterance_that_does_not_fit_is_named_and_nothing_is_lost(recipe, roomy, out):
    faults = {1: [at_step(3, TakeMemory(0.25))]}
    options = (*LARGE, "train.shard=true", "checkpoint.keep_best=0")
    size = {"ranks": 2, "megabytes": int(3 * peak_of(roomy))}
    ended = simulated.train(recipe, out, *options, faults=faults, **size)
    message = simulated.expect(ended, 2).stderr
    assert re.search(r"train.jsonl:\d+: out of memory on the utterance '\w+' alone", message)
    assert runs.saved_steps(out) == [2]
    resumed = simulated.train(recipe, out, *options, **size)
    assert not re.search(SPLIT, simulated.expect(resumed).stderr)
    assert_same_numbers(out, roomy, 1e-3)


@pytest.mark.simulated
def test_state_that_does_not_fit_is_refused_before_the_first_step(recipe, out):
    (ended,) = simulated.train(recipe, out, "model.hidden=512", megabytes=24)
    assert re.search(r"the optimizer need \d+ MB on npu:0. .* train.lora", ended.refusal())
    assert not runs.checkpoints(out)


class InThreeParts:
    def install(self):
        dry_run = RecipeUpdater.dry_run

        def splitting(updater, last_step):
            updater.splitting.parts = 3
            dry_run(updater, last_step)

        RecipeUpdater.dry_run = splitting


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_every_models_parts_add_up_to_the_whole(tmp_path, out, name):
    recipe = runs.write_recipe(tmp_path, TINY[name])
    seconds = 1 if name in ("vocos", "hifigan") else 9
    options = (*COMMON, *OWN[name], "train.stop=2 steps", f"data.batch_seconds={seconds}")
    options += ("model.conv_norm=layer_norm",) if name == "u2" else ()
    runs.train(recipe, tmp_path / "whole", *options).expect(0)
    ended = runs.train(recipe, out, *options, faults=[InThreeParts()]).expect(0)
    assert "split into 3 parts. The step stays the same." in ended.stderr
    assert_same_numbers(out, tmp_path / "whole", 1e-3)


def test_the_log_says_that_batch_norm_differs(tmp_path, out):
    recipe = runs.write_recipe(tmp_path, TINY["u2"])
    ended = runs.train(recipe, out, "train.stop=1 step", faults=[InThreeParts()]).expect(0)
    assert "BatchNorm takes its statistics from each part" in ended.stderr


@pytest.mark.parametrize("parts", [2, 3, 5, 9])
def test_a_part_is_what_collate_makes_of_its_examples(parts):
    rng = np.random.default_rng(parts)
    examples = [{"x": rng.random((rng.integers(1, 9), 2)), "label": n} for n in range(7)]
    found = split(collate(examples), parts)
    assert len(found) == min(parts, 7)
    assert np.concatenate([part["label"] for part in found]).tolist() == list(range(7))
    for part in found:
        for name, expected in collate([examples[n] for n in part["label"]]).items():
            np.testing.assert_array_equal(part[name], expected)
