"""What a release has stored opens in every later one. The samples are never written anew."""

import json
import shutil

import numpy as np
import pytest

from paddlespeech_ckpt import load_model
from tests.support import runs, scripts
from tests.support.processes import ROOT

V1 = ROOT / "tests/formats/v1"
EXPECTED = json.loads((V1 / "expected.json").read_text())
AUDIO = runs.SAMPLE / "audio/test_000.ogg"


def test_a_recipes_run_resumes(out):
    shutil.copytree(V1 / "run", out)
    resumed = runs.train(out / "config.yaml", out, "train.stop=3 steps").expect(0)
    assert "Resuming from step 2" in resumed.stderr
    rows = runs.history(out)
    assert [row["step"] for row in rows] == [1, 2, 3]
    assert rows[-1]["train/grad_norm"] == pytest.approx(EXPECTED["third gradient norm"], rel=0.02)


def test_a_scripts_run_resumes(out):
    shutil.copytree(V1 / "script", out)
    model = scripts.run(out, 9, scripts.make_updater(model=scripts.Net(dropout=0))).updater.model
    assert model.fc2.bias.tolist() == pytest.approx(EXPECTED["bias after step 9"], abs=1e-6)


def test_bundles_give_what_they_gave():
    assert load_model(V1 / "run").transcribe(AUDIO) == EXPECTED["deepspeech2"]
    assert load_model(V1 / "conformer").transcribe(AUDIO) == EXPECTED["conformer"]
    samples = load_model(V1 / "tts").synthesize(
        "one two", "john", vocoder=load_model(V1 / "vocoder")
    )
    assert [len(samples), np.abs(samples).sum()] == pytest.approx(EXPECTED["speech"], rel=1e-3)
