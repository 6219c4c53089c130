"""Users' models that are no CTC networks, and errors in users' code."""

import json
import sys

import numpy as np
import paddle
import pytest
import soundfile

from paddlespeech_ckpt import InputError, load_frontend, load_model
from paddlespeech_ckpt.data.corpora.fsdd import read_fsdd
from tests.support import fitting, runs
from tests.support.pages import write_files
from tests.support.processes import ROOT, cli, command, on_ranks

SOUND = runs.SAMPLE / "audio/test_000.ogg"


@pytest.fixture(autouse=True)
def _own_path(monkeypatch):
    """Opening a model adds its task's folder, whose modules would hide those of later tests."""
    monkeypatch.setattr(sys, "path", list(sys.path))


def train_digits(folder, train, dev, *overrides):
    """Train the manual's classifier on rows that have no text."""
    write_files(ROOT / "docs/guides/own-model.md", folder)
    runs.write_jsonl(folder / "digits_train.jsonl", train)
    runs.write_jsonl(folder / "digits_dev.jsonl", dev)
    runs.train(folder / "digits.yaml", folder / "run", "train.device=cpu", *overrides).expect(0)
    return folder / "run"


def classify(run, paths):
    frontend = load_frontend(run)
    model = load_model(run, "cpu")
    digits = []
    for features in map(frontend, paths):
        logits = model(paddle.to_tensor(features[None]), paddle.to_tensor([len(features)]))
        digits.append(int(logits.argmax()))
    return digits


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    rows = [
        {"audio": row["audio"], "digit": digit}
        for row, digit in zip(fitting.short_rows(3), (7, 0, 4), strict=True)
    ]
    keys = ("train.stop=40 steps", "optimizer.lr=0.02", "schedule.warmup=1 step", "model.width=16")
    keys += ("train.validate_every=20 steps", "checkpoint.every=20 steps")
    return train_digits(tmp_path_factory.mktemp("digits"), rows, rows, *keys), rows


def test_the_classifier_learns_labels_from_a_listing_without_text(digits):
    run, rows = digits
    assert json.loads((run / "results.json").read_text())["dev"]["accuracy"] == 1
    assert classify(run, [row["audio"] for row in rows]) == [7, 0, 4]
    assert "accuracy" in cli("evaluate", run, run.parent / "digits_dev.jsonl").expect(0).stdout


def test_the_frontend_normalises_as_training_did_and_takes_arrays(digits):
    run, rows = digits
    frontend = load_frontend(run)
    trained_on = np.concatenate([frontend(row["audio"]) for row in rows])
    np.testing.assert_allclose(trained_on.mean(0), 0, atol=0.02)
    np.testing.assert_allclose(trained_on.std(0), 1, atol=0.02)
    samples, rate = soundfile.read(SOUND, dtype="float32")
    np.testing.assert_array_equal(frontend(samples, rate), frontend(SOUND))
    with pytest.raises(InputError, match="it has no samples"):
        frontend(samples[:0])


@pytest.mark.corpus
def test_the_classifier_learns_the_digits_of_fsdd(tmp_path):
    rows = {
        name: [{"audio": u.audio, "digit": int(u.id[0])} for u in utterances]
        for name, utterances in read_fsdd(runs.SHARED_DATA / "fsdd").items()
    }
    keys = ("train.stop=6 epochs", "optimizer.lr=0.005", "schedule.warmup=20 steps")
    keys += ("data.sample_rate=8000", "data.mel_bins=23", "data.batch_seconds=15")
    run = train_digits(tmp_path, rows["train"], rows["dev"], *keys)
    found = classify(run, [row["audio"] for row in rows["test"]])
    assert np.mean(np.equal(found, [row["digit"] for row in rows["test"]])) > 0.9


ONE_WORD = """\
import paddle

from paddlespeech_ckpt import AsrTask, Section


class OneWord(AsrTask):
    class Model(Section):
        subsampling: int = 1000  # With this, CTC's rule would drop every utterance.

    def build_model(self):
        return paddle.nn.Linear(self.data.mel_bins, 1)

    def loss(self, model, batch):
        return model(batch["features"]).square().mean()

    def decode(self, model, batch):
        return ["seven"] * len(batch["features"])


class Joint(AsrTask):
    def loss(self, model, batch):
        losses = super().loss(model, batch)
        return losses | {"twice": 2 * losses["attention"]}

    def decode(self, model, batch):
        return ["seven" for _ in super().decode(model, batch)]


class Ids(OneWord):
    def decode(self, model, batch):
        return [[1, 2]] * len(batch["features"])
"""
DATA = "data: {train: train.jsonl, dev: dev.jsonl, mel_bins: 12}\n"
BRIEF = "train: {stop: 1 step, log_every: 1 step, device: cpu}\n"
CONFORMER = "model: {name: conformer, width: 8, planes: 2, layers: 1, feed_forward: 8, kernel: 3}\n"


def own_recipe(folder, module, task, keys=""):
    (folder / f"{task.partition(':')[0]}.py").write_text(module)
    return runs.write_recipe(folder, f"task: {task}\n{DATA}{BRIEF}{keys}")


@pytest.mark.parametrize(("name", "keys"), [("OneWord", ""), ("Joint", CONFORMER)])
def test_its_own_decode_gives_the_wer_and_the_transcripts(tmp_path, out, name, keys):
    recipe = own_recipe(tmp_path, ONE_WORD, f"one_word:{name}", keys)
    rows = [row | {"text": "seven two"} for row in runs.sample_rows("dev", 2)]
    dev = runs.write_jsonl(tmp_path / "dev.jsonl", rows)
    runs.train(recipe, out).expect(0)
    (logged,) = runs.history(out)
    assert logged["dev/wer"] == 0.5
    assert cli("transcribe", out, SOUND).expect(0).stdout.split()[-1] == "seven"
    assert "50.00%" in cli("evaluate", out, dev).expect(0).stdout
    if keys:
        assert logged["train/twice"] == pytest.approx(2 * logged["train/attention"])


def test_a_decode_that_returns_no_texts_is_refused_before_training(tmp_path, out):
    ended = runs.train(own_recipe(tmp_path, ONE_WORD, "one_word:Ids"), out).expect(2)
    assert "decode() of one_word:Ids returned [[1, 2]]" in ended.stderr
    assert not (out / "metrics.jsonl").exists()


@pytest.mark.parametrize(
    ("heading", "line"),
    [
        ("    def example(self, utterance, features, rng):", "return {}['label']"),
        ("    def loss(self, model, batch):", "return model(batch['tokens'], None)"),
        ("    def check(self):", "open('/no/such/file')"),
        ("if True:", "import no_such_library"),
    ],
)
def test_an_error_shows_the_users_line(tmp_path, out, heading, line):
    module = "from paddlespeech_ckpt import AsrTask\nclass Broken(AsrTask):\n    pass\n"
    module += f"{heading}\n        {line}\n"
    ended = runs.train(own_recipe(tmp_path, module, "broken:Broken", CONFORMER), out)
    assert ended.code
    *_, place, shown = ended.stderr.splitlines()
    assert place.startswith(f"In your code, {tmp_path / 'broken.py'}:5, in ")
    assert shown.strip() == line


def test_an_error_on_another_rank_shows_the_users_line(tmp_path, out):
    module = """\
import paddle
from paddlespeech_ckpt import AsrTask
class Broken(AsrTask):
    def check(self):
        assert paddle.distributed.get_rank() == 0
"""
    recipe = own_recipe(tmp_path, module, "broken:Broken", CONFORMER)
    for ended in on_ranks(2, command, *runs.train_arguments(recipe, out)):
        assert f"{tmp_path / 'broken.py'}:5, in check:" in ended.expect(1).stderr
        assert "assert paddle.distributed.get_rank() == 0" in ended.stderr
