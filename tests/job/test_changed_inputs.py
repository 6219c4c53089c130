"""A run goes on with other batches, augmentation or data, and never with stale inputs."""

import json
import shutil
from collections import Counter

import numpy as np
import pytest

from paddlespeech_ckpt import AsrTask
from paddlespeech_ckpt.decoding import ngram
from tests.support import runs
from tests.support.faults import (
    kill_at_step,
)
from tests.support.processes import cli, command, on_ranks
from tests.support.runs import history, train

BY_EPOCHS = ("train.stop=3 epochs", "train.log_every=1 step")
SMALLER = ("data.batch_seconds=1.7", "train.microbatches=1")
FLAG = "--allow-changed-data"


class Printing(AsrTask):
    def loss(self, model, batch):
        if "step" in batch:
            print(json.dumps([batch["step"], [u.id for u in batch["utterances"]]]), flush=True)
        return super().loss(model, batch)


def trained_on(ended, first, last):
    rows = [json.loads(line) for line in ended.stdout.splitlines() if line.startswith("[")]
    steps = [step for step, _ in rows]
    return [id for step, ids in rows[steps.index(first) :] if step <= last for id in ids]


def test_smaller_batches_go_on_from_the_same_place(recipe, out):
    options = (f"task={__name__}:Printing", *BY_EPOCHS, "checkpoint.keep_best=0")
    first = train(recipe, out, *options, faults=kill_at_step(8))
    second = train(recipe, out, *options, *SMALLER).expect(0)
    assert "An epoch had 5 steps, and now has 12" in second.stderr
    rows = history(out)
    counts = Counter(trained_on(first, 1, 6) + trained_on(second, 7, rows[-1]["step"]))
    assert list(counts.values()) == [3] * 12
    rates = np.array([row["train/lr"] for row in rows[5:]]) / 3e-3
    assert -0.1 < np.diff(rates).min() <= np.diff(rates).max() <= 0
    assert rates[-1] == pytest.approx(0.01, abs=0.01)
    assert rates[-4] > 0.011


def test_a_kill_after_a_change_of_batching_changes_nothing(recipe, out, tmp_path):
    train(recipe, out, *BY_EPOCHS, faults=kill_at_step(4))
    unbroken = shutil.copytree(out, tmp_path / "unbroken")
    changes = (*BY_EPOCHS, *SMALLER, "data.speeds=[1.0]", "model.dropout=0.4")
    stderr = train(recipe, unbroken, *changes, "data.spec_augment=null").expect(0).stderr
    assert "model.dropout was 0.2, and is now 0.4" in stderr
    for faults in (kill_at_step(8), ()):
        train(recipe, out, *changes, "data.spec_augment=null", faults=faults)
    runs.assert_same_run(out, unbroken)


def with_data(recipe, run, split, rows, *flags):
    path = runs.write_jsonl(run.parent / f"other_{split}.jsonl", rows)
    return cli(*runs.train_arguments(recipe, run, f"data.{split}={path}"), *flags)


def test_changed_training_data_goes_on_when_asked(recipe, finished):
    more, longer = runs.sample_rows("train", 20), "--set=train.stop=16 steps"
    assert FLAG in with_data(recipe, finished, "train", more).refusal()  # though it is finished
    unspellable = [*more, more[0] | {"id": "new", "text": "q"}]
    assert "'q'" in with_data(recipe, finished, "train", unspellable, FLAG, longer).refusal()
    stderr = with_data(recipe, finished, "train", more, FLAG, longer).expect(0).stderr
    assert "Epoch 3 begins again" in stderr
    with_data(recipe, finished, "train", more, "--set=train.stop=17 steps").expect(0)


def test_scores_from_another_dev_set_no_longer_rank(recipe, finished):
    rows = [row | {"text": "one two " * 3} for row in runs.sample_rows("dev", 2)]
    options = (FLAG, "--set=train.stop=14 steps", "--set=checkpoint.keep_latest=1")
    with_data(recipe, finished, "dev", rows, *options).expect(0)
    assert runs.saved_steps(finished) == [14]


def test_a_finished_run_is_scored_on_other_test_data(recipe, finished):
    rows = runs.sample_rows("test", 5)
    with_data(recipe, finished, "test", rows).expect(0)
    words = json.loads((finished / "results.json").read_text())["test"]["words"]
    assert words == sum(len(row["text"].split()) for row in rows)
    assert "is finished" in with_data(recipe, finished, "test", rows).expect(0).stderr


def test_a_missing_recording_is_named(recipe, finished, tmp_path):
    rows = runs.sample_rows("train", 12)
    rows[3]["audio"] = str(tmp_path / "gone.wav")
    ended = with_data(recipe, finished, "train", rows, "--set=data.max_dropped=0.5")
    assert f"no file {tmp_path / 'gone.wav'}" in ended.refusal()


def test_an_edited_word_list_is_used(recipe, finished, tmp_path):
    words, audio = tmp_path / "words.txt", runs.SAMPLE / "audio/test_000.ogg"
    setting = f"decode.words={words}"
    for word in ("one", "two"):
        words.write_text(word)
        train(recipe, finished, setting, "decode.word_bonus=50").expect(0)
        assert (finished / "model/words.txt").read_text() == word
    words.write_text("six")
    for flags, word in (((), "two"), (("--set", setting), "six")):
        heard = cli("transcribe", finished, audio, *flags).expect(0).stdout.split("\t")[1]
        assert set(heard.split()) == {word}


def test_a_large_language_model_goes_packed_through_two_ranks_into_the_bundle(recipe, finished):
    words = ["six", *(f"word{number}" for number in range(100_000))]
    lines = ["\\1-grams:", *(f"-5\t{word}" for word in words), "\\end\\"]
    (arpa := finished.parent / "large.arpa").write_text("\n".join(lines))
    arguments = runs.train_arguments(recipe, finished, f"decode.lm={arpa}", "decode.beam_size=2")
    for ended in on_ranks(2, command, *arguments):
        ended.expect(0)
    assert "is finished" in cli(*arguments).expect(0).stderr
    arpa.unlink()
    assert (finished / "model" / ngram.HEADER).exists()
    cli("transcribe", finished, runs.SAMPLE / "audio/test_000.ogg").expect(0)
