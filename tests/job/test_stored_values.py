"""A later release may change a default or a built-in recipe. A stored run must not notice."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from paddlespeech_ckpt.config.document import flatten
from tests.support import runs
from tests.support.faults import kill_at_step
from tests.support.processes import ROOT


@dataclass
class LaterRelease:
    """Gives the process other built-in configs."""

    configs: Path

    def install(self):
        from paddlespeech_ckpt.recipe import catalogue as catalog

        catalog.builtin_folder = lambda kind: self.configs if kind == "configs" else ROOT / kind


@pytest.fixture
def later_release(tmp_path):
    configs = shutil.copytree(ROOT / "configs", tmp_path / "configs")
    config = yaml.safe_load((path := configs / "asr/deepspeech2_small.yaml").read_text())
    config["data"] |= {"speeds": [1.0], "subtract_mean": True}
    config["optimizer"] = {"name": "sgd", "momentum": 0.5}
    path.write_text(yaml.safe_dump(config))
    return [LaterRelease(configs)]


def test_a_changed_builtin_recipe_leaves_a_run_as_it_was(recipe, unbroken, out, later_release):
    runs.train(recipe, out, faults=kill_at_step(5))
    stderr = runs.train(recipe, out, faults=later_release).expect(0).stderr
    assert "keeps its stored data.speeds: [0.9, 1.0, 1.1], data.subtract_mean: False" in stderr
    runs.assert_same_run(out, unbroken())


def test_so_it_does_with_a_run_that_has_no_record_of_origins(out, tmp_path, later_release):
    shutil.copytree(ROOT / "tests/formats/v1/run", out)
    stored = yaml.safe_load((out / "config.yaml").read_text())
    short = tmp_path / "short.yaml"
    short.write_text("extends: sample/asr\ntrain: {stop: 3 steps, device: cpu}")
    runs.train(short, out, faults=later_release).expect(0)
    stored["train"]["stop"] = "3 steps"
    resumed = yaml.safe_load((out / "config.yaml").read_text())
    assert [item for item in flatten(stored) if item not in list(flatten(resumed))] == []


def test_a_key_that_the_user_no_longer_sets_goes_back_to_its_default(recipe, out):
    first = ("train.stop=2 steps", "optimizer.clip_norm=1", "schedule.name=step")
    runs.train(recipe, out, *first).expect(0)
    stderr = runs.train(recipe, out, "train.stop=3 steps").expect(0).stderr
    assert "optimizer.clip_norm was 1.0, and is now 5.0" in stderr
    assert "schedule.name was step, and is now warmup_cosine" in stderr
