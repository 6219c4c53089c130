"""The arithmetic that all tasks share: scores, statistics, audio seconds and pauses."""

import json
from types import SimpleNamespace

import numpy as np
import paddle
import pytest

from paddlespeech_ckpt import load_model
from paddlespeech_ckpt.data.features import Request, SplitFeatures
from paddlespeech_ckpt.data.source_screening import screen_audio
from paddlespeech_ckpt.data.splits import open_splits
from paddlespeech_ckpt.data.utterance import Utterance
from paddlespeech_ckpt.job.preparation import task_for_screening
from paddlespeech_ckpt.recipe.loading import load_recipe
from paddlespeech_ckpt.tasks.asr import AsrTask
from paddlespeech_ckpt.tasks.evaluation import ScoredExamples, over_batches
from paddlespeech_ckpt.tasks.scores import mean_scores, totals_of
from tests.support.processes import ROOT, on_ranks

SPEEDS = (0.5, 1.0)


@pytest.fixture
def task_and_split(recipe, tmp_path):
    loaded = load_recipe(str(recipe), [f"data.cache={tmp_path}", "data.workers=1"])
    split = screen_audio(loaded.data, "dev", open_splits(loaded.data)["dev"].utterances)
    return task_for_screening(AsrTask, loaded, split), split


def test_a_mean_over_batches_weighs_each_by_its_size():
    three = totals_of({"loss": 2.0, "wer": (1, 10)}, {"utterances": [None] * 3})
    one = totals_of({"loss": 6.0, "wer": (3, 6)}, {"utterances": [None]})
    assert mean_scores([three, one]) == {"loss": 3.0, "wer": 0.25}


def print_scored_batches():
    paddle.distributed.init_parallel_env()
    examples = SimpleNamespace(
        utterances=[Utterance(str(n), "", "", duration=1 + n / 10) for n in range(5)],
        task=SimpleNamespace(
            data=SimpleNamespace(batch_seconds=1.5), recipe=load_recipe("sample/asr")
        ),
        validation_splitter=None,
        batch=lambda numbers: {"numbers": [int(number) for number in numbers]},
    )
    print(json.dumps(over_batches(paddle.nn.Identity(), examples, lambda batch: batch["numbers"])))


def test_two_ranks_score_each_of_an_odd_number_of_batches_once():
    for ended in on_ranks(2, print_scored_batches):
        scored = json.loads(ended.expect(0).stdout.splitlines()[-1])
        assert sorted(scored) == [[0], [1], [2], [3], [4]]


def test_statistics_see_a_whole_small_split_at_normal_speed(task_and_split):
    task, split = task_and_split
    features = SplitFeatures(task.assets.frontend, split, SPEEDS)
    for number, sampled in zip(range(len(split.utterances)), features.sample(), strict=True):
        request = Request(split.utterances[number], number, SPEEDS.index(1.0))
        np.testing.assert_array_equal(sampled, features.extract([request])[0])


def test_the_progress_message_names_only_a_changed_speed(task_and_split, caplog):
    task, split = task_and_split
    SplitFeatures(task.assets.frontend, split, SPEEDS)
    assert "at speed 0.5" in caplog.text
    assert "at speed 1" not in caplog.text


def test_audio_at_half_speed_counts_twice_as_long(task_and_split):
    task, split = task_and_split
    examples = ScoredExamples(task, SplitFeatures(task.assets.frontend, split, SPEEDS))
    slow, normal, _ = (utterance.seconds for utterance in split.utterances)
    assert examples.seconds(np.array([[0, 0], [1, 1]])) == pytest.approx(2 * slow + normal)


def test_the_listed_errors_are_the_wrong_transcripts_by_id(task_and_split):
    task, _ = task_and_split
    a, b, c = (Utterance(name, "", "one two") for name in "abc")
    summary = task.summarise([[(c, "one"), (b, "one two")], [(a, "two two")]])
    assert summary["errors"] == [
        {"id": "a", "reference": "one two", "hypothesis": "two two"},
        {"id": "c", "reference": "one two", "hypothesis": "one"},
    ]


@pytest.mark.parametrize(("speed", "seconds"), [(0.5, 0.4), (2, 0.1)])
def test_the_pause_between_sentences_follows_the_speed(speed, seconds):
    voice = load_model(ROOT / "tests/formats/v1_runs/fastspeech2")
    one, two = (len(voice.synthesize(text, speed=speed)) for text in ("six.", "six. six."))
    assert two - 2 * one == seconds * voice.sample_rate
