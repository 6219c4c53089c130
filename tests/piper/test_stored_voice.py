"""The bundle of a tuned voice opens in every later release. The sample is never written anew."""

import json

import numpy as np
import pytest

from paddlespeech_ckpt import load_model
from paddlespeech_ckpt.inference.bundle import open_model
from tests.support.processes import ROOT

SAMPLE = ROOT / "tests/formats/v1_tuning"
EXPECTED = json.loads((SAMPLE / "expected.json").read_text())


def test_it_says_what_it_said():
    samples = load_model(SAMPLE / "model", "cpu").synthesize("one two", EXPECTED["speaker"])
    assert [len(samples), np.std(samples)] == pytest.approx(EXPECTED["speech"], rel=1e-3)


def test_it_knows_the_bandwidth_of_its_recordings():
    task, _ = open_model(SAMPLE / "model", "cpu")
    assert task.assets.bandwidth == EXPECTED["bandwidth"]
