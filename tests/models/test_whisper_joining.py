"""Whisper's training windows of joined clips, and the marks of time in transcripts."""

import math

import numpy as np
import pytest

from paddlespeech_ckpt.data.batching.batch import collate, count_of, split
from paddlespeech_ckpt.data.texts import normalise_utterance
from paddlespeech_ckpt.data.utterance import Utterance
from paddlespeech_ckpt.devices.device import upload
from paddlespeech_ckpt.inference.bundle import open_model
from paddlespeech_ckpt.models.whisper.joining import joined, speech_frames
from paddlespeech_ckpt.models.whisper.sample import write_sample
from paddlespeech_ckpt.recipe.migration import migrate
from paddlespeech_ckpt.text.time_marks import joined_text, marked_phrases

QUIET, LOUD, EDGE = -6.0, 0.0, 50  # Each clip is loud but for so many frames at each end.


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    write_sample(folder := tmp_path_factory.mktemp("whisper"))
    return open_model(folder, "cpu", overrides=["data.spec_augment=null"])


def example_of(task, number, frames, text=None, language="en"):
    """The first bin of a clip's speech tells its number, and so does its text."""
    features = np.full((frames, 20), QUIET, np.float32)
    features[EDGE:-EDGE] = LOUD
    features[EDGE:-EDGE, 0] = -(number + 1) / 25
    utterance = Utterance("", "", text or f"n{number}", duration=frames / 100, language=language)
    normalise_utterance(task.data, utterance)
    return utterance, task.example(utterance, features, np.random.default_rng(0))


def heard_in(window):
    """The first and the last frame of each clip's speech, by its number."""
    features = window["features"] * 4 - 4
    is_speech = features[:, 1] == LOUD
    numbers = np.where(is_speech, np.round(-features[:, 0] * 25) - 1, -1).astype(int)
    return {
        n: np.flatnonzero(numbers == n)[[0, -1]].tolist() for n in dict.fromkeys(numbers) if n >= 0
    }


def text_of(tokenizer, window):
    """As transformers would write it with timestamps."""
    tokens = [window["mode"], *window["tokens"].tolist()]
    assert tokens.pop() == tokenizer.end
    first = tokenizer.no_timestamps + 1
    return "".join(
        f"<|{(t - first) / 50:.2f}|>" if t >= first else tokenizer.spell([t]) for t in tokens
    )


@pytest.mark.parametrize("seed", range(20))
def test_each_window_has_the_text_and_the_times_of_what_it_holds(opened, seed):
    task, _ = opened
    rng = np.random.default_rng(seed)
    longest = rng.choice([400, 1200, 3002])
    lengths = rng.integers(150, longest + 1, size=rng.integers(1, 20))
    examples = [example_of(task, number, frames) for number, frames in enumerate(lengths)]
    windows = [window for _, window in joined(examples, task.tokens, rng)]
    transcribed = set()
    for window in windows:
        assert window["features"].shape == (3000, 20)
        assert np.isfinite(window["features"]).all()
        heard = heard_in(window)
        text = text_of(task.tokens, window)
        phrases = marked_phrases(text)
        names = [phrase.text for phrase in phrases] if phrases else text.split()
        transcribed |= set(names)
        assert names == [f"n{number}" for number in heard][: len(names)]
        for phrase, (first, last) in zip(phrases or (), heard.values(), strict=False):
            assert (phrase.start, phrase.end) == pytest.approx(
                (first / 100 - 0.2, last / 100 + 0.2), abs=0.021
            )
        if len(names) < len(heard):  # The window has cut off its last clip.
            ((first, _),) = list(heard.values())[len(names) :]
            last_mark = float(text.rpartition("|><|")[2].strip("|>"))
            assert last_mark == pytest.approx(first / 100 - 0.2, abs=0.021)
    assert transcribed == {f"n{number}" for number in range(len(lengths))}
    assert sum(window["clips"] for window in windows) == pytest.approx(len(examples))


def test_a_window_holds_one_language_and_no_more_tokens_than_the_decoder(opened):
    task, _ = opened
    examples = [example_of(task, n, 200, "x" * 220, "en" if n % 3 else "de") for n in range(9)]
    examples.append(example_of(task, 9, 200, "x" * 443))
    for seed in range(8):
        for first, window in joined(examples, task.tokens, np.random.default_rng(seed)):
            assert len(window["tokens"]) <= 445
            assert {n % 3 == 0 and n < 9 for n in heard_in(window)} == {first.language == "de"}
            assert window["language"] == task.tokens.language_token(first.language)


def test_a_transcripts_own_marks_are_its_times_and_no_part_of_its_text(opened):
    task, _ = opened
    marked = "<|0.00|>five eight<|1.50|><|2.00|> two<|2.60|><|3.10|>nine"
    utterance, example = example_of(task, 0, 400, marked)
    assert utterance.text == "five eight two nine"
    utterance.duration = 5.0  # So the clip was sped up by a quarter.
    texts = (
        text_of(
            task.tokens, joined([(utterance, example)], task.tokens, np.random.default_rng(n))[0][1]
        )
        for n in range(9)
    )
    phrases = next(filter(None, map(marked_phrases, texts)))
    assert [phrase.text for phrase in phrases] == ["five eight", "two", "nine"]
    times = np.array([phrase[:2] for phrase in phrases]) - phrases[0].start
    np.testing.assert_allclose(times / 0.8, [[0, 1.5], [2, 2.6], [3.1, 5]], atol=0.03)


def test_marks_may_stand_alone_and_other_signs_stay_text():
    assert marked_phrases("a<|1|>b") == [(0, 1, "a"), (1, math.inf, "b")]
    assert (
        joined_text(marked_phrases("<|0|>今天<|1|><|1|>很好。<|2|>ok<|3|>안녕<|4|>네"))
        == "今天很好。ok 안녕 네"
    )
    assert marked_phrases("a <|en|> <|1.5| b") is None


def test_speech_is_found_above_a_noisy_floor():
    features = np.random.default_rng(0).normal(-3, 0.3, (500, 20))
    features[120:300] += 2
    assert speech_frames(features) == (100, 319)


def test_the_loss_of_windows_is_a_mean_over_clips_also_in_parts(opened):
    task, network = opened
    examples = [example_of(task, number, 900) for number in range(7)]
    drawn = (joined(examples, task.tokens, np.random.default_rng(seed)) for seed in range(20))
    untimed = task.tokens.no_timestamps
    rows = next(rows for rows in drawn if len({w["mode"] == untimed for _, w in rows}) == 2)
    batch = collate([window for _, window in rows]) | {"utterances": [first for first, _ in rows]}

    def loss(part):
        return float(task.loss(network, {name: upload(v) for name, v in part.items()})["loss"])

    def by_hand(window):
        """With the whole vocabulary's logits, from the network's plain forward pass."""
        tokenizer = task.tokens
        prompt = [*tokenizer.prompt(window["language"])[:-1], window["mode"]]
        tokens = np.array([*prompt, *window["tokens"]])
        inputs = (window["features"][None], np.array([3000]), tokens[None, :-1])
        logits = network(*map(upload, inputs)).numpy()[0].astype(np.float64)
        choices = {0: list(tokenizer.languages.values())}
        if window["mode"] != tokenizer.no_timestamps:
            choices[2] = list(range(tokenizer.no_timestamps + 1, len(tokenizer)))
        choices |= dict.fromkeys(range(3, len(logits)), slice(None))
        return sum(
            np.logaddexp.reduce(logits[n, among]) - logits[n, tokens[n + 1]]
            for n, among in choices.items()
        )

    expected = sum(by_hand(window) for _, window in rows) / len(examples)
    assert loss(batch) == pytest.approx(expected, rel=1e-5)
    in_parts = sum(loss(part) * count_of(part) / len(rows) for part in split(batch, 2))
    assert in_parts == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("window", "rows"), [("short", 2), ("full", 13)])
def test_the_dry_run_gets_the_larger_form_of_a_batch(tmp_path, window, rows):
    write_sample(tmp_path)
    task, _ = open_model(tmp_path, "cpu", overrides=[f"model.window={window}"])
    assert len(task.combine([example_of(task, n, 300) for n in range(13)], None)) == rows


def test_a_run_that_was_stored_without_joining_goes_on_without():
    stored = {"model": {"name": "whisper"}, "data": {}}
    assert migrate(stored, is_stored=True)["data"]["joined_share"] == 0
    assert "joined_share" not in migrate(stored | {"data": {}}, is_stored=False)["data"]
