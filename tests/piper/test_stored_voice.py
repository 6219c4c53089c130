"""The bundle of a tuned voice opens in every later release. The sample is never written anew."""

import json

import numpy as np
import pytest

from paddlespeech_ckpt import load_model
from paddlespeech_ckpt.inference.bundle import open_model
from paddlespeech_ckpt.job.resume.stored_values import ORIGINS, origins_of, with_stored_values
from paddlespeech_ckpt.recipe.loading import load_recipe, parse_recipe
from paddlespeech_ckpt.recipe.task_lookup import find_task
from tests.support.processes import ROOT

SAMPLE = ROOT / "tests/formats/v1_tuning"
EXPECTED = json.loads((SAMPLE / "expected.json").read_text())


def test_it_says_what_it_said():
    samples = load_model(SAMPLE / "model", "cpu").synthesize("one two", EXPECTED["speaker"])
    assert [len(samples), np.std(samples)] == pytest.approx(EXPECTED["speech"], rel=1e-3)


def test_it_knows_the_bandwidth_of_its_recordings():
    task, _ = open_model(SAMPLE / "model", "cpu")
    assert task.assets.bandwidth == EXPECTED["bandwidth"]


def test_its_run_would_resume_with_the_training_that_it_began_with():
    stored = open_model(SAMPLE / "model", "cpu")[0].recipe
    given = load_recipe("tts/vits", ["data.language=en"], kinds=("configs",))
    document = with_stored_values(given, stored, {ORIGINS: json.dumps(origins_of(given)).encode()})
    resumed = parse_recipe(document, find_task(document))
    assert (resumed.optimizer, resumed.model) == (stored.optimizer, stored.model)
    tuning = resumed.model.tuning
    assert (tuning.noise_factor, tuning.peak_weight, tuning.prior_weight) == (1, 0, 0)
    assert (tuning.envelope_weight, tuning.hum_weight, tuning.decoded_share) == (0, 0, 0.25)
