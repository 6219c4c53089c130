"""`data segment` with a real recogniser, which knows six clips of the sample corpus."""

import shutil
import signal

import numpy as np
import pytest
import soundfile

from paddlespeech_ckpt import InputError, load_model
from paddlespeech_ckpt.audio.recordings import Excerpt
from paddlespeech_ckpt.cli.analysis.data_check import check_source
from paddlespeech_ckpt.fault_points import Point
from paddlespeech_ckpt.segmenting.hearing import hear
from paddlespeech_ckpt.segmenting.progress_file import open_progress
from tests.support import runs
from tests.support.faults import At, Signal
from tests.support.processes import ROOT, cli, command, on_ranks
from tests.support.speech import BUNDLE, CLIPS, EXPORTS, RATE, TEXTS, hiss, with_pauses

SENTENCES = [f"{text.capitalize()}." for text in TEXTS]
PAUSE = 1.0
STORED = ROOT / "tests/formats/v1_heard/cut.heard"


def record(path, clips=CLIPS):
    path.parent.mkdir(exist_ok=True)
    soundfile.write(path, with_pauses(clips, PAUSE), RATE)
    return path


def arguments(source, out, *flags, model=BUNDLE):
    return ["data", "segment", source, "--model", model, "--out", out, *flags]


def test_a_recording_and_its_text_become_a_manifest_to_train_on(tmp_path):
    talk = record(tmp_path / "talk.wav")
    text = talk.with_suffix(".txt")
    text.write_text(" ".join([*SENTENCES[:2], *SENTENCES[3:], "Thank you for listening."]))
    out = tmp_path / "cut.jsonl"
    ended = cli(*arguments(talk, out)).expect(0)
    rows = runs.read_jsonl(out)
    assert [row["text"] for row in rows] == [*SENTENCES[:2], *SENTENCES[3:]]
    assert list(rows[0]) == ["audio", "start", "duration", "text", "score"]
    assert rows[0]["audio"] == "talk.wav"
    ends = np.cumsum([len(clip) / RATE + PAUSE for clip in CLIPS]) - PAUSE
    for row, number in zip(rows, (0, 1, 3, 4, 5), strict=True):
        assert -0.4 < row["start"] - (ends[number] - len(CLIPS[number]) / RATE) < 0.05
        assert -0.05 < row["start"] + row["duration"] - ends[number] < 0.4
    left_out = runs.read_jsonl(tmp_path / "cut.left_out.jsonl")
    assert [(row["reason"], row["text"], row["heard"]) for row in left_out] == [
        ("speech without text", "", TEXTS[2]),
        ("text that is not spoken", "Thank you for listening.", ""),
    ]
    assert "speech without text" in ended.stdout
    for recipe in ("sample/asr", "sample/tts"):
        split = check_source(out, recipe, ["data.workers=1"]).split
        assert (len(split.utterances), split.dropped) == (5, [])

    # A changed text needs no listening, and the earlier manifest is kept.
    text.write_text(" ".join(SENTENCES))
    assert "Listening" not in cli(*arguments(talk, out)).expect(0).stderr
    assert [row["text"] for row in runs.read_jsonl(out)] == SENTENCES
    assert runs.read_jsonl(tmp_path / "cut.jsonl.bak") == rows

    # Changed audio does, and so do other keys.
    record(talk, CLIPS[:2])
    assert "Listening" in cli(*arguments(talk, out)).expect(0).stderr
    assert len(runs.read_jsonl(out)) == 2
    assert "Listening" in cli(*arguments(talk, out, "--set=decode.beam_size=2")).expect(0).stderr


def test_numbers_that_need_a_language_are_not_lost_in_silence(tmp_path):
    talk = record(tmp_path / "talk.wav", CLIPS[:2])
    names = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
    digits = "".join(str(names.index(word)) for word in TEXTS[1].split())
    talk.with_suffix(".txt").write_text(f"{SENTENCES[0]} {digits}.")
    out = tmp_path / "cut.jsonl"
    assert "--set data.language=en" in cli(*arguments(talk, out)).expect(0).stderr
    cli(*arguments(talk, out, "--set=data.language=en")).expect(0)
    assert [row["text"] for row in runs.read_jsonl(out)] == [SENTENCES[0], f"{digits}."]


def test_a_listing_with_every_kind_of_recording(tmp_path):
    record(tmp_path / "a/talk.wav", CLIPS[:2])
    cues = (f"{n}\n00:00:0{n + 5},000 --> 00:00:09,000\n{TEXTS[n]}\n\n" for n in (0, 1))
    (tmp_path / "a/talk.srt").write_text("".join(cues))
    record(tmp_path / "b/talk.wav", CLIPS[2:3])
    record(tmp_path / "wrong.wav", CLIPS[3:4])
    stereo = np.stack([np.zeros_like(with_pauses(CLIPS[3:5])), with_pauses(CLIPS[3:5])], axis=1)
    soundfile.write(tmp_path / "call.wav", stereo, RATE)
    soundfile.write(tmp_path / "silent.wav", np.zeros(RATE), RATE)
    soundfile.write(tmp_path / "empty.wav", np.zeros(0), RATE)
    soundfile.write(tmp_path / "nan.wav", np.full(RATE, np.nan), RATE, "FLOAT")
    second = len(CLIPS[3]) / RATE + 1
    listed = [
        {"audio": "a/talk.wav", "speaker": "Ann", "topic": "digits"},
        {"audio": "b/talk.wav"},
        {"audio": "call.wav", "text": SENTENCES[4], "channel": 1, "start": second},
        {"audio": "wrong.wav", "text": "A text about another subject."},
        *({"audio": f"{name}.wav"} for name in ("silent", "empty", "nan", "gone", "b/talk")),
    ]
    listing = runs.write_jsonl(tmp_path / "list.jsonl", listed)
    out = tmp_path / "cut.jsonl"
    ended = cli(*arguments(listing, out, model=EXPORTS / "u2")).expect(0)
    rows = runs.read_jsonl(out)
    assert [(row["audio"], row["text"]) for row in rows] == [
        ("a/talk.wav", TEXTS[0]),
        ("a/talk.wav", TEXTS[1]),
        ("b/talk.wav", TEXTS[2]),
        ("call.wav", SENTENCES[4]),
    ]
    assert (rows[1]["speaker"], rows[1]["topic"], rows[3]["channel"]) == ("Ann", "digits", 1)
    assert rows[3]["start"] == pytest.approx(second + 0.7, abs=0.15)
    for warning in (
        "have no text, and get the model's: ",
        "wrong.wav: only 0% of its speech fits its listed text",
        "silent.wav: no speech",
        "empty.wav: no speech",
        "nan.wav: it holds samples that are NaN",
        "gone.wav: there is no such audio file",
    ):
        assert warning in ended.stderr


def test_phrases_that_the_model_skips_are_heard_again_one_by_one(tmp_path, monkeypatch):
    recogniser = load_model(BUNDLE)
    pieces = recogniser.pieces

    def stopping_early(*arguments, **options):
        for piece in pieces(*arguments, **options):
            del piece.transcript.words[6:]
            yield piece

    monkeypatch.setattr(recogniser, "pieces", stopping_early)
    excerpt = Excerpt(str(record(tmp_path / "talk.wav", CLIPS[:3])), 0, 12)
    (heard,) = hear(recogniser, [excerpt], [None])
    assert " ".join(word.word for word in heard.words) == " ".join(TEXTS[:3])


def test_no_file_of_the_users_is_lost(tmp_path):
    talk = record(tmp_path / "talk.wav", CLIPS[:1])
    listing = runs.write_jsonl(tmp_path / "metadata.jsonl", [{"audio": "talk.wav", "text": "Hi."}])
    out = tmp_path / "cut.jsonl"
    out.write_text("earlier")
    (tmp_path / "other.heard").write_text("mine")
    before = runs.contents(tmp_path)
    for wrong, message in (
        (arguments(tmp_path, listing), "which is an input"),
        (arguments(talk, talk), "ends in .jsonl"),
        (arguments("-", out), "in a pipe"),
        (arguments(talk, tmp_path / "other.jsonl"), "was not written by 'data segment'"),
        (arguments(listing, out), "no segment was found"),
    ):
        assert message in cli(*wrong).refusal()
    assert runs.contents(tmp_path).items() >= before.items()


def test_long_recordings_are_pointed_to_the_command(tmp_path):
    record(tmp_path / "talk.wav").with_suffix(".txt").write_text("one")
    split = check_source(tmp_path, None, ["data.max_seconds=5", "data.workers=1"]).split
    with pytest.raises(InputError, match=r"too long: .* data segment' cuts long recordings"):
        split.refuse_if_depleted(0.05)


@pytest.mark.slow
def test_after_a_kill_two_ranks_finish_the_same_manifest(tmp_path):
    # Three stretches. A clip lies across each multiple of five minutes.
    starts = [10, 200, 299, 450, 599, 750]
    samples = hiss(760, 1e-4)
    for start, clip in zip(starts, CLIPS, strict=True):
        samples[start * RATE :][: len(clip)] += clip
    talk = tmp_path / "talk.wav"
    soundfile.write(talk, samples, RATE)
    talk.with_suffix(".txt").write_text(" ".join(SENTENCES))
    cli(*arguments(talk, tmp_path / "unbroken.jsonl")).expect(0)
    rows = runs.read_jsonl(tmp_path / "unbroken.jsonl")
    assert [row["text"] for row in rows] == SENTENCES
    assert [row["start"] for row in rows] == pytest.approx(np.array(starts) - 0.2, abs=0.2)

    out = tmp_path / "cut.jsonl"
    kill = At(Point.STORE_HEARD, Signal(signal.SIGKILL), batch=1)
    cli(*arguments(talk, out), faults=[kill]).expect(-signal.SIGKILL)
    assert not out.exists()
    first, second = (ended.expect(0) for ended in on_ranks(2, command, *arguments(talk, out)))
    assert "5.0 minutes that were heard before" in first.stderr
    assert second.stdout == ""
    assert runs.read_jsonl(out) == rows
    assert out.with_suffix(".heard").read_bytes() == (tmp_path / "unbroken.heard").read_bytes()


def test_a_stored_progress_file_is_used(tmp_path):
    shutil.copy(STORED, tmp_path)
    ended = cli(*arguments(runs.SAMPLE / "audio/train_000.ogg", tmp_path / "cut.jsonl")).expect(0)
    assert "Listening" not in ended.stderr
    assert [row["text"] for row in runs.read_jsonl(tmp_path / "cut.jsonl")] == TEXTS[:1]


def test_a_progress_file_survives_damage_and_has_one_writer(tmp_path):
    path = tmp_path / "cut.heard"
    (row,) = runs.read_jsonl(STORED)[1:]
    with open_progress(shutil.copy(STORED, path)) as stored:
        heard = stored[row["key"]]
        stored.add({"flipped": heard, "torn": heard})
        with pytest.raises(InputError, match="in use by another"), open_progress(path):
            pass
    path.write_bytes(
        path.read_bytes().replace(b'"flipped", "start": 0', b'"flipped", "start": 1')[:-9]
    )
    with open_progress(path) as stored:
        stored.add({"new": heard})
    with open_progress(path) as stored:
        assert (len(stored), stored["new"], stored[row["key"]]) == (2, heard, heard)
    path.write_bytes(path.read_bytes().replace(b'"format_version": 1', b'"format_version": 2'))
    with pytest.raises(InputError, match="newer format"), open_progress(path):
        pass
