"""What a release has stored opens in every later one. formats/README.md describes the samples."""

import json
import shutil
import sys
from importlib import import_module

import numpy as np
import pytest
import yaml

from paddlespeech_ckpt import load_model
from paddlespeech_ckpt.checkpoint import folder
from paddlespeech_ckpt.checkpoint.average import read_weights
from paddlespeech_ckpt.config.document import flatten
from paddlespeech_ckpt.decoding.ngram import NGram
from paddlespeech_ckpt.recipe.migration import migrate
from tests.support import runs, scripts, stored_runs
from tests.support.faults import StepsTake
from tests.support.processes import ROOT, cli

V1 = ROOT / "tests/formats/v1"
EXPECTED = json.loads((V1 / "expected.json").read_text())
AUDIO = runs.SAMPLE / "audio/test_000.ogg"
STORED_RUNS = {
    f"{folder}/{name}": expected
    for folder in ("v1_runs", "v1_course")
    for name, expected in json.loads((V1.parent / folder / "expected.json").read_text()).items()
}
USERS_MODULES = sorted((V1.parent / "v1_runs").glob("*.py"))


def test_a_recipes_run_resumes(out):
    shutil.copytree(V1 / "run", out)
    resumed = runs.train(out / "config.yaml", out, "train.stop=3 steps").expect(0)
    assert "Resuming from step 2" in resumed.stderr
    rows = runs.history(out)
    assert [row["step"] for row in rows] == [1, 2, 3]
    assert rows[-1]["train/grad_norm"] == pytest.approx(EXPECTED["third gradient norm"], rel=0.02)


def test_a_run_whose_resolved_recipe_has_a_reading_resumes(out):
    shutil.copytree(V1.parent / "v2_run", out)
    assert yaml.safe_load((out / "config.yaml").read_text())["data"]["reading"] == 2
    resumed = runs.train(out / "config.yaml", out, "train.stop=3 steps").expect(0)
    assert "Resuming from step 2" in resumed.stderr
    # The release that wrote the sample had this norm in its third step.
    assert runs.history(out)[-1]["train/grad_norm"] == pytest.approx(104.7932, rel=2e-3)
    data = yaml.safe_load((out / "config.yaml").read_text())["data"]
    assert (data["unicode_form"], "reading" in data) == ("NFC", False)


def test_a_run_with_a_file_of_frozen_weights_resumes(out):
    shutil.copytree(V1.parent / "v2_frozen_run", out)
    assert folder.verify(out / "checkpoints/step_00000002")["format_version"] == 2
    resumed = runs.train(out / "config.yaml", out, "train.stop=3 steps").expect(0)
    assert "Resuming from step 2" in resumed.stderr
    # The release that wrote the sample had this norm in its third step.
    assert runs.history(out)[-1]["train/grad_norm"] == pytest.approx(200.1703, rel=2e-3)
    assert len(list(out.glob("checkpoints/frozen_*"))) == 1


@pytest.mark.parametrize(
    ("data", "is_stored", "expected"),
    [
        ({}, False, {}),
        ({}, True, {"unicode_form": "NFKC"}),
        ({"reading": 1}, False, {"unicode_form": "NFKC"}),
        ({"reading": 2}, True, {"unicode_form": "NFC"}),
        ({"unicode_form": "NFC"}, True, {"unicode_form": "NFC"}),
    ],
)
def test_the_migration_keeps_only_the_unicode_form_of_a_reading(data, is_stored, expected):
    assert migrate({"data": data}, is_stored) == {"data": expected}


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


@pytest.fixture
def _users_modules(monkeypatch):
    monkeypatch.syspath_prepend(V1.parent / "v1_runs")
    for module in USERS_MODULES:
        import_module(module.stem)  # A program's own imports need no trust_code.
    yield
    for module in USERS_MODULES:
        sys.modules.pop(module.stem, None)


@pytest.mark.usefixtures("_users_modules")
@pytest.mark.parametrize("name", STORED_RUNS)
def test_a_stored_runs_bundle_and_checkpoint_give_what_they_gave(name):
    run, expected = V1.parent / name, STORED_RUNS[name]
    for path in (run / "model", *runs.checkpoints(run)):
        outputs = stored_runs.outputs(expected["kind"], path)
        assert outputs.get("texts") == expected["outputs"].get("texts")
        assert outputs["numbers"] == pytest.approx(expected["outputs"]["numbers"], rel=1e-3)


@pytest.mark.parametrize("name", STORED_RUNS)
def test_a_stored_run_goes_on_from_its_resolved_recipe_as_it_did_then(
    name, tmp_path, out, monkeypatch
):
    # An earlier test's load_model may have put another counting.py on the path.
    monkeypatch.syspath_prepend(tmp_path)
    shutil.copytree(V1.parent / name, out)
    recipe = shutil.copy(out / "config.yaml", tmp_path / "recipe.yaml")
    for module in USERS_MODULES:
        shutil.copy(module, tmp_path)
    listings = stored_runs.write_listings(tmp_path)

    resumed = runs.train(recipe, out, *listings, "train.stop=4 steps").expect(0)

    assert "Resuming from step 2" in resumed.stderr
    assert "paddlespeech_ckpt 0.1.0 -> " in resumed.stderr  # Later kernels round differently.
    for row, expected in zip(
        runs.history(out)[2:], STORED_RUNS[name]["steps 3 and 4"], strict=True
    ):
        assert {key: row[key] for key in expected} == pytest.approx(expected, rel=2e-3)
    then, now = (
        dict(flatten(yaml.safe_load(path.read_text()))) for path in (recipe, out / "config.yaml")
    )
    changed = {key for key in then if now.get(key, then[key]) != then[key]}
    assert changed == {"data.train", "data.dev", "data.test", "train.stop"}


@pytest.mark.parametrize(("stored_step", "last_step"), [(1, 4), (3, 7)])
def test_a_run_with_a_time_budget_goes_on_by_what_it_had_timed(
    stored_step, last_step, tmp_path, out
):
    stored = V1.parent / "v1_budget"
    shutil.copytree(stored, out)
    recipe = shutil.copy(out / f"checkpoints/step_{stored_step:08}/config.yaml", tmp_path)
    overrides = *stored_runs.write_listings(tmp_path), "train.stop=7 seconds"
    arguments = *runs.train_arguments(recipe, out, *overrides), f"--resume-from={stored_step}"
    cli(*arguments, faults=[StepsTake(2)]).expect(0)
    assert runs.history(out)[-1]["step"] == last_step
    assert yaml.safe_load((out / "config.yaml").read_text())["schedule"]["decay_from"] == 2
    report = json.loads(cli("compare", stored, out, "--json").expect(0).stdout)
    assert ["wer" in difference for difference in report["wer_differences"]] == [True, True]


def test_a_checkpoint_with_frozen_weights_and_lora_opens():
    step = ROOT / "tests/formats/v2/checkpoints/step_00000003"
    assert folder.verify(step)["format_version"] == 2
    (weights,) = read_weights(step).models()
    assert {name: array.tolist() for name, array in weights.items()} == {
        "fc.weight": [[2, 0], [5, 0]]
    }


def test_a_packed_language_model_opens():
    files = {path.name: path.read_bytes() for path in (V1.parent / "v1_packed_lm").iterdir()}
    model = NGram.load(files)
    scores = [model.score(("one",), word)[0] / np.log(10) for word in ("two", "one", "six")]
    assert scores == pytest.approx([-0.125, -0.5 - 1, -0.5 - 3])
