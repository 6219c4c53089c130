"""A recogniser judges a voice: in `evaluate`, and in validation."""

import json
import shutil
import signal
from types import SimpleNamespace

import numpy as np
import pytest

from paddlespeech_ckpt import InputError
from paddlespeech_ckpt.cli import build_parser
from paddlespeech_ckpt.data.source_screening import screen_audio
from paddlespeech_ckpt.data.splits import read_new_source
from paddlespeech_ckpt.inference.bundle import open_model
from paddlespeech_ckpt.inference.judging.judge import comparable
from paddlespeech_ckpt.inference.judging.likeness import Likeness
from paddlespeech_ckpt.inference.judging.opening import open_judge
from paddlespeech_ckpt.inference.voice import Voice
from paddlespeech_ckpt.models.table import MODELS
from tests.support import runs, speech
from tests.support.faults import kill_at_step
from tests.support.processes import command, on_ranks

JUDGED = f"judge.recogniser={speech.BUNDLE}"


@pytest.fixture
def evaluate(capsys):
    def run(*words):
        arguments = build_parser().parse_args(["evaluate", *map(str, words)])
        arguments.run(arguments)
        printed = capsys.readouterr().out
        return json.loads(printed) if "--json" in words else printed

    return run


@pytest.fixture
def task(trained):
    return open_model(trained("tts")[1])[0]


@pytest.fixture
def utterances(task, tmp_path):
    listing = read_new_source(runs.write_jsonl(tmp_path / "a.jsonl", speech.ROWS), task.data)
    return screen_audio(task.data, "a", listing).utterances


@pytest.mark.parametrize("recogniser", [speech.BUNDLE, speech.EXPORTS / "u2"], ids=["ours", "onnx"])
def test_the_errors_are_those_of_what_the_voice_says(task, utterances, recogniser):
    """This voice plays recordings: a wrong one for the first text, and NaN for the second."""
    jiwer = pytest.importorskip("jiwer")
    clips = [speech.CLIPS[2], np.full(8000, np.nan, np.float32), *speech.CLIPS[2:]]
    by_text = dict(zip(speech.TEXTS, clips, strict=True))
    symbols = {tuple(task.tokens.symbols_of(u)): u.text for u in utterances}
    voice = Voice(None, lambda s, *_: by_text[symbols[tuple(s)]], task.assets, task.data, True)
    said = [speech.TEXTS[2], "", *speech.TEXTS[2:]]

    judge = open_judge(task, utterances, recogniser)
    scores = judge.summarise([judge.test(voice, part) for part in (utterances[:3], utterances[3:])])
    assert scores["wer"] == pytest.approx(jiwer.wer(speech.TEXTS, said))
    assert scores["cer"] == pytest.approx(jiwer.cer(speech.TEXTS, said))
    assert scores["recordings"] == {"wer": 0, "cer": 0}
    assert [error["hypothesis"] for error in scores["errors"]] == said[:2]
    errors, words = judge.score(voice, utterances)["wer"]
    assert errors / words == scores["wer"]


@pytest.mark.parametrize(
    ("written", "heard", "language"),
    [
        ("Press 2, then hang-up!", "PRESS TWO THEN HANG UP", "en-us"),
        ("Don\u2019t go.", "[music] don't go", None),
        ("\u0415\u0449\u0451 5.", "\u0435\u0449\u0435 \u043f\u044f\u0442\u044c", "ru"),
    ],
)
def test_only_what_can_be_heard_is_compared(written, heard, language):
    assert comparable(written, language) == comparable(heard, language) != ""


def test_figures_in_an_unknown_language_stay_with_a_warning(caplog):
    assert comparable("Room 2.", None) == "room 2"
    assert "Set data.language" in caplog.text


def test_whisper_is_told_each_utterances_language(task, utterances, tmp_path, monkeypatch):
    from paddlespeech_ckpt.models.whisper.tokenizer import WhisperTokenizer

    prompt, told = WhisperTokenizer.prompt, []

    def noting(self, token):
        told.extend(code for code, own in self.languages.items() if own == token)
        return prompt(self, token)

    monkeypatch.setattr(WhisperTokenizer, "prompt", noting)
    MODELS["whisper"].write_sample_to(tmp_path / "whisper")
    judge = open_judge(task, utterances, tmp_path / "whisper")
    voice = Voice(None, lambda *_: speech.CLIPS[0], task.assets, task.data, True)
    for language in ("de", "en-GB"):
        told.clear()
        utterances[0].language = language
        judge.score(voice, utterances[:1])
        assert set(told) == {language[:2]}


@pytest.fixture(scope="module")
def judged(trained, tmp_path_factory):
    """The tiny voice's run with a judge. It was killed once."""
    recipe, out = trained("tts")[0], tmp_path_factory.mktemp("judged") / "run"
    runs.train(recipe, out, JUDGED, faults=kill_at_step(6)).expect(-signal.SIGKILL)
    return out, runs.train(recipe, out, JUDGED).expect(0)


def validations(run, name):
    return {row["step"]: row[name] for row in runs.history(run) if name in row}


def test_a_judge_chooses_the_best_checkpoint_and_changes_no_weight(trained, judged):
    (run, ended), plain = judged, trained("tts")[1]
    runs.assert_same_tensors(runs.checkpoints(run)[-1], runs.checkpoints(plain)[-1])
    assert validations(run, "dev/mcd") == validations(plain, "dev/mcd")
    assert validations(run, "dev/cer").keys() == validations(plain, "dev/mcd").keys()
    assert "best by dev/cer" in ended.stderr
    assert "test, the judge on the recordings: WER" in ended.stdout + ended.stderr


def test_two_ranks_judge_as_one_does(trained, judged, out):
    for ended in on_ranks(2, command, *runs.train_arguments(trained("tts")[0], out, JUDGED)):
        ended.expect(0)
    assert validations(out, "dev/cer") == validations(judged[0], "dev/cer")
    two, one = (json.loads((run / "results.json").read_text())["dev"] for run in (out, judged[0]))
    assert (two["words"], two["recordings"]) == (one["words"], one["recordings"])


def test_evaluate_judges_only_on_request_and_then_as_training_did(trained, judged, evaluate):
    run, source = judged[0], trained("tts")[0].parent / "test.jsonl"
    assert "wer" not in evaluate(run, source, "--json")
    scores = evaluate(run, source, "--recogniser", speech.BUNDLE, "--json")
    own = json.loads((run / "results.json").read_text())["test"]
    assert all(scores[name] == own[name] for name in ("wer", "cer", "recordings"))


@pytest.mark.parametrize("name", ["tts", "vits"])
def test_evaluate_prints_both_rates_and_the_errors(trained, evaluate, name):
    recipe, run = trained(name)
    vocoder = ["--vocoder", trained("vocoder")[1]] if name == "tts" else []
    printed = evaluate(
        run, recipe.parent / "test.jsonl", "--recogniser", speech.BUNDLE, "--errors", *vocoder
    )
    assert all(part in printed for part in ("mcd", "CER", "on the recordings: WER", "hyp:"))


def test_checkpoints_are_ranked_and_a_damaged_one_is_skipped(trained, evaluate, out, caplog):
    recipe, source = trained("tts")[0], trained("tts")[0].parent / "dev.jsonl"
    shutil.copytree(trained("tts")[1], out)
    damaged, *sound = runs.checkpoints(out)
    for file in damaged.glob("*.safetensors"):
        runs.flip_bit(file)
    result = evaluate(out, source, "--checkpoints", "--json")
    ranked = {name: scores["mcd"] for name, scores in result["checkpoints"].items()}
    assert ranked.keys() == {"model", *(path.name for path in sound)}
    assert f"skipping {damaged.name}" in caplog.text
    assert list(ranked.values()) == sorted(ranked.values())
    assert len(set(ranked.values())) > 1
    assert ranked[sound[-1].name] == pytest.approx(validations(out, "dev/mcd")[8])
    printed = evaluate(
        out, recipe.parent / "test.jsonl", "--checkpoints", "--recogniser", speech.BUNDLE
    )
    assert "best cer first" in printed


def test_checkpoints_are_ranked_by_quality_on_request(trained, evaluate, tmp_path):
    source = runs.write_jsonl(tmp_path / "a.jsonl", speech.ROWS[:1])
    flags = ("--checkpoints", "--recogniser", speech.BUNDLE, "--set=checkpoint.metric=dev/dnsmos")
    result = evaluate(trained("tts")[1], source, *flags, "--quality", "--json")
    rated = [scores["dnsmos"] for scores in result["checkpoints"].values()]
    assert rated == sorted(rated, reverse=True)
    assert rated[0] > rated[-1]
    with pytest.raises(InputError, match="add --quality"):
        evaluate(trained("tts")[1], source, *flags)


def test_likeness_is_to_the_long_recordings_of_the_same_speaker():
    rows = [("ann", 3, [1, 0]), ("ann", 3, [0, 1]), ("ann", 1, [-1, 0]), ("bo", 3, [-1, 0])]
    recordings = [SimpleNamespace(speaker=who, seconds=n, samples=x) for who, n, x in rows]
    likeness = Likeness(np.array, recordings, lambda recording: recording.samples)
    stranger = SimpleNamespace(speaker="cy", seconds=1, samples=[0, 1])
    found = [likeness(one, [1, 0]) for one in (recordings[0], recordings[3], stranger)]
    assert found == pytest.approx([0.5**0.5, -1, 0])


def test_what_cannot_be_judged_is_refused(trained, evaluate, tmp_path):
    recipe, voice = trained("tts")
    texts = recipe.parent / "test.jsonl"
    rows = [row | {"text": "", "phones": "o n e"} for row in speech.ROWS]
    phones, bundle = runs.write_jsonl(tmp_path / "phones.jsonl", rows), speech.BUNDLE
    for words, message in [
        ([voice, texts, "--recogniser", voice], "is not a recogniser: its task is tts"),
        ([voice, texts, "--recogniser", bundle, "--vocoder", bundle], "is not a vocoder"),
        ([bundle, texts, "--recogniser", bundle], "this model's task is asr"),
        ([voice, phones, "--set=data.text=phones", "--recogniser", bundle], "has only phones"),
        ([voice, texts, "--vocoder", voice], "Add --recogniser"),
        ([voice, texts, f"--set={JUDGED}"], "use --recogniser"),
        ([voice / "model", texts, "--checkpoints"], "has no checkpoints"),
    ]:
        with pytest.raises(InputError, match=message):
            evaluate(*words)


def test_a_missing_recogniser_is_refused_before_training(trained, out):
    ended = runs.train(trained("tts")[0], out, "judge.recogniser=/nowhere").expect(2)
    assert "judge: /nowhere: there is no such folder" in ended.stderr
    assert not runs.checkpoints(out)
