"""`compare`, on runs that are finished, unfinished, released and of different tasks."""

import json
import shutil

import pytest

from paddlespeech_ckpt.text.significance import word_errors
from tests.support import runs
from tests.support.processes import ROOT, cli, fresh_cli
from tests.support.terminal import on_terminal

FORMATS = ROOT / "tests/formats"


def compare(*paths):
    return json.loads(cli("compare", *paths, "--json").expect(0).stdout)


def edit_results(run, split, **scores):
    results = json.loads((run / "results.json").read_text())
    results[split] |= scores
    (run / "results.json").write_text(json.dumps(results))


def test_a_sweep_shows_what_differs_and_tests_only_equal_sets(recipe, unbroken, out, tmp_path):
    rows = [row | {"id": f"other_{n}"} for n, row in enumerate(runs.sample_rows("dev", 3))]
    dev = runs.write_jsonl(tmp_path / "renamed.jsonl", rows[::-1])
    test = runs.write_jsonl(tmp_path / "other.jsonl", runs.sample_rows("test", 3)[1:])
    runs.train(recipe, out, "optimizer.lr=0.02", f"data.dev={dev}", f"data.test={test}").expect(0)
    report = compare(unbroken(), out)
    first, second = report["runs"]
    assert second["settings"] == {
        "data.dev": str(dev),
        "data.test": str(test),
        "optimizer.lr": 0.02,
    }
    losses = [(row["dev/loss"], row["step"]) for row in runs.history(out) if "dev/loss" in row]
    assert (second["best"]["value"], second["best"]["step"]) == min(losses)
    assert (second["last"]["value"], second["last"]["step"]) == losses[-1]
    results = json.loads((out / "results.json").read_text())
    assert second["final"]["test"] == {name: results["test"][name] for name in ("wer", "cer")}
    counts = results["test"]["by_utterance"]
    errors, words = (sum(map(int, counts[name].split())) for name in ("errors", "words"))
    assert errors / words == results["test"]["wer"]
    on_dev, on_test = report["wer_differences"]
    change = second["final"]["dev"]["wer"] - first["final"]["dev"]["wer"]
    assert (on_dev["split"], on_dev["wer"]) == ("dev", pytest.approx(change))
    assert on_test["not_tested"] == "other utterances"


def test_many_runs_get_their_verdicts_within_80_columns(unbroken, tmp_path):
    wrong = {"baseline": 20, "much_better": 5, "a_little_better": 19, "much_worse": 40}
    for name, count in wrong.items():
        run = shutil.copytree(unbroken(), tmp_path / f"a_long_name_{name}")
        heard = [(number, "a", "x" if number < count else "a") for number in range(100)]
        edit_results(run, "test", wer=count / 100, by_utterance=word_errors(heard))
    shown = on_terminal("compare", *(tmp_path / f"a_long_name_{name}" for name in wrong))
    better, unclear, worse = (line.split() for line in shown.splitlines()[-3:])
    assert better[:2] + better[5:] == ["a_long_name_much_better", "-15.00", "better"]
    assert (unclear[-1], worse[-1]) == ("noise", "worse")
    assert {"5.00%", "19.00%", "20.00%", "40.00%"} <= set(shown.split())


def test_every_released_run_opens_without_paddle(unbroken):
    released = sorted(path.parent for path in FORMATS.rglob("checkpoints"))
    ended = fresh_cli("compare", unbroken(), *released, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "paddle" not in {line.split()[-1] for line in ended.expect(0).stderr.splitlines()}
    assert "not tested: errors not stored" in ended.stdout
    assert "v1_runs/vocos" in ended.stdout.splitlines()[0].split()
    assert "gan.mel_weight" not in ended.stdout  # All runs that have it agree.
    scores = json.loads((FORMATS / "v1_runs/vocos/results.json").read_text())["test"]
    (row,) = (line for line in ended.stdout.splitlines() if "final test/mel_distance" in line)
    assert f"{scores['mel_distance']:.4g}" in row.split()


def test_a_key_of_a_later_release_is_no_difference(tmp_path):
    old = FORMATS / "v1_runs/conformer"
    config = shutil.copytree(old, tmp_path / "new") / "config.yaml"
    config.write_text(config.read_text().replace("\ntrain:\n", "\ntrain:\n  max_rollbacks: 0\n"))
    assert compare(old, config.parent)["runs"][0]["settings"] == {}


def test_unfinished_runs_show_how_far_they_are(unbroken, finished, out):
    (finished / "results.json").unlink()
    with (finished / "metrics.jsonl").open("ab") as metrics:
        metrics.write(b'[]\n{"step": 13, "epoch": 2, "dev/loss": 0.5}\n{"step": 14, "ep')
    out.mkdir()
    shutil.copy(finished / "config.yaml", out)
    report = compare(unbroken(), finished, out)
    assert [(run["finished"], run["step"]) for run in report["runs"]] == [
        (True, 12),
        (False, 13),
        (False, 0),
    ]
    assert [run["best"] for run in report["runs"][1:]] == [{"step": 13, "value": 0.5}, None]
    assert report["wer_differences"] == []


def test_what_is_no_run_is_refused(unbroken, tmp_path):
    assert "no such folder" in cli("compare", unbroken(), tmp_path / "x").refusal()
    assert "is one model" in cli("compare", unbroken() / "model").refusal()
    (tmp_path / "first").symlink_to(unbroken())
    assert f"write {tmp_path}/*" in cli("compare", tmp_path).refusal()
    (tmp_path / "config.yaml").write_text("- 1")
    assert str(tmp_path / "config.yaml") in cli("compare", tmp_path).refusal()
