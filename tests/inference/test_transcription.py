"""A recogniser takes audio in every form, and writes nothing where nobody speaks."""

import io
import json
import os
import shutil

import numpy as np
import pytest
import soundfile
import soxr

from paddlespeech_ckpt import InputError, load_model
from paddlespeech_ckpt.audio.io import wav_bytes
from paddlespeech_ckpt.cli.transcription.inputs import is_listing
from paddlespeech_ckpt.decoding.word_times import timed_transcript
from paddlespeech_ckpt.inference.loading import open_for_inference
from paddlespeech_ckpt.models.table import MODELS
from paddlespeech_ckpt.tokenizers.table import Tokenizer
from tests.support import runs
from tests.support.processes import Process, cli, command
from tests.support.speech import BUNDLE, CLIPS, RATE, ROWS, TEXTS, hiss, pcm, tune, with_pauses

CLIP, WAV = CLIPS[0], wav_bytes(CLIPS[0], RATE)


@pytest.fixture(scope="module")
def model():
    return load_model(BUNDLE)


def test_every_form_of_a_recording_gives_its_text(model):
    with open(ROWS[0]["audio"], "rb") as file:
        forms = [ROWS[0]["audio"], os.fsencode(ROWS[0]["audio"]), file, WAV, io.BytesIO(WAV)]
        forms += [CLIP, CLIP.tolist(), np.frombuffer(pcm(CLIP), np.int16)]
        forms += [np.stack([CLIP, CLIP]), np.stack([CLIP, CLIP], axis=1)]
        assert [model.transcribe(form) for form in forms] == [TEXTS[0]] * len(forms)
    assert model.transcribe(soxr.resample(CLIP, RATE, 44100), sample_rate=44100) == TEXTS[0]
    stereo = np.stack([np.zeros_like(CLIP), CLIP])
    assert [model.transcribe_all([stereo], channel=n)[0].text for n in (0, 1)] == ["", TEXTS[0]]


@pytest.mark.parametrize(
    ("audio", "rate", "message"),
    [
        (b"no audio" * 40_000, None, "the bytes: cannot be read as audio"),
        (b"", None, "nothing to read"),
        (io.StringIO("text"), None, "open as text"),
        (np.zeros((2, 3, 4)), None, "is not audio"),
        (None, None, "is not audio"),
        (CLIP * 32768, None, "divide by 32768"),
        (CLIP * np.nan, None, "NaN"),
        (CLIP, 16, "in Hz"),
    ],
    ids=range(8),
)
def test_what_is_not_audio_gets_one_short_message(model, audio, rate, message):
    with pytest.raises(InputError, match=message) as refusal:
        model.transcribe(audio, rate)
    assert len(str(refusal.value)) < 300


def test_words_may_be_left_out(model):
    (timed,), (bare,) = (model.transcribe_all([CLIP], with_words=w) for w in (True, False))
    assert [word.word for word in timed.words] == TEXTS[0].split()
    assert (bare.text, bare.words) == (TEXTS[0], [])


def test_one_recording_is_not_taken_for_a_list(model):
    with pytest.raises(InputError, match="in a list"):
        model.transcribe_all(WAV)


def test_a_words_confidence_is_the_peak_of_its_least_likely_token():
    tokenizer = Tokenizer(["<blank>", "<space>", "a", "b"])
    path = [(2, 0.6), (2, 0.9), (0, 0.7), (3, 0.8), (1, 0.5), (3, 0.95)]
    rows = [np.where(np.arange(4) == token, peak, (1 - peak) / 3) for token, peak in path]
    first, second = timed_transcript(tokenizer, [2, 3, 1, 3], np.log(rows), 1).words
    assert (first.word, first.start, first.end) == ("ab", 0, 4)
    assert [first.confidence, second.confidence] == pytest.approx([0.8, 0.95])


def noises():
    white, seconds = hiss(6, 0.01), np.arange(6 * RATE) / RATE
    pink = np.fft.irfft(np.fft.rfft(white) / np.sqrt(1 + np.arange(3 * RATE + 1)) * 30)
    return {
        "silence": np.zeros(RATE),
        "nothing": np.zeros(0),
        "dither": np.round(hiss(3, 1)) / 32768,
        "faint and short": hiss(0.4),
        "hiss": white,
        "pink": pink,
        "hum": 0.1 * np.sin(2 * np.pi * 100 * seconds) + white / 10,
        "music": tune(6),
        "between digital silence": np.pad(hiss(1), 2 * RATE),
    }


@pytest.mark.parametrize("name", ["u2", "wav2vec2", "whisper"])
def test_noise_gets_no_text_from_a_model_that_would_invent_one(name, tmp_path):
    if name != "u2":
        MODELS[name].write_sample_to(tmp_path)
    path, overrides = (BUNDLE, []) if name == "u2" else (tmp_path, [])
    overrides += ["decode.window=short"] if name == "whisper" else []
    guarded, unguarded = (
        open_for_inference(path, overrides=[*overrides, f"decode.silence_guard={value}"])[1]
        for value in ("true", "false")
    )
    if name == "u2":  # Trained, it knows silence. This makes it say a word in every frame.
        for recogniser in (guarded, unguarded):
            bias = recogniser.model.output.bias
            bias.set_value(np.where(np.arange(len(bias)) == 3, 99, 0).astype("float32"))
    assert [heard.text for heard in guarded.transcribe_all(noises().values())] == [""] * 9
    assert guarded.transcribe(CLIP)
    assert unguarded.transcribe(hiss(1.5))


def test_words_lie_in_their_speech_across_long_pauses(model):
    parts = [hiss(5), CLIPS[0], hiss(12), CLIPS[1], hiss(2), CLIPS[2]]
    edges = np.cumsum([len(part) / RATE for part in parts]).reshape(-1, 2)
    words = model.transcribe_all([np.concatenate(parts)])[0].words
    for start, end in edges:
        inside = [word for word in words if start - 0.1 <= word.start < word.end <= end + 0.1]
        assert [inside[0].start, inside[-1].end] == pytest.approx([start, end], abs=0.3)
        words = words[len(inside) :]
    assert not words


def with_stdin(path, *arguments):
    import sys

    sys.stdin = open(path)  # noqa: SIM115
    return command(*arguments)


def test_the_command_takes_standard_input_folders_and_manifests(tmp_path):
    (folder := tmp_path / "calls/monday").mkdir(parents=True)
    first = shutil.copy(ROWS[1]["audio"], folder / "a.ogg")
    (folder / "broken.wav").write_text("no audio")
    soundfile.write(folder / "nan.wav", np.full(RATE, np.nan), RATE, "FLOAT")  # It does open.
    soundfile.write(tmp_path / "long.wav", with_pauses(CLIPS[2:4]), RATE)
    cut = len(CLIPS[2]) / RATE + 1.5
    rows = [
        {"id": "early", "audio": "long.wav", "start": 0, "duration": cut},
        {"id": "late", "audio": "long.wav", "start": cut, "duration": len(CLIPS[3]) / RATE + 1},
    ]
    sources = "-", tmp_path / "calls", runs.write_jsonl(tmp_path / "parts.jsonl", rows)

    ended = Process(with_stdin, ROWS[0]["audio"], "transcribe", BUNDLE, *sources).wait().expect(0)

    names = ["-", first, "early", "late"]
    assert ended.stdout.splitlines() == [f"{n}\t{t}" for n, t in zip(names, TEXTS, strict=False)]
    assert "not transcribed" in ended.stderr
    assert "broken.wav" in ended.stderr
    assert "nan.wav" in ended.stderr
    assert [is_listing(name) for name in ("manifest.test", "manifest.wav")] == [True, False]

    lines = cli("transcribe", BUNDLE, sources[2], "--format", "json").expect(0).stdout.splitlines()
    late = json.loads(lines[1])
    assert (late["id"], late["path"]) == ("late", str(tmp_path / "long.wav"))
    assert all(word["start"] > cut and 0.3 < word["confidence"] <= 1 for word in late["words"])

    srt = cli("transcribe", BUNDLE, sources[2], "--format", "srt").expect(0).stdout
    cues = [cue.splitlines() for cue in srt.split("\n\n")[:-1]]
    assert [(cue[0], " ".join(cue[2:])) for cue in cues] == [("1", TEXTS[2]), ("2", TEXTS[3])]

    several = "transcribe", BUNDLE, *sources[1:], "--format", "vtt"
    assert "--out FOLDER" in cli(*several).refusal()
    cli(*several, "--out", tmp_path / "out").expect(0)
    assert (tmp_path / "out/long.vtt").read_text().count(" --> ") == 2
    assert (tmp_path / "out/calls/monday/a.vtt").read_text().startswith("WEBVTT\n")


def test_the_command_takes_shards(tmp_path):
    listing = runs.write_jsonl(tmp_path / "two.jsonl", ROWS[:2])
    cli("data", "pack", listing, "--out", tmp_path / "shards").expect(0)
    lines = cli("transcribe", BUNDLE, tmp_path / "shards").expect(0).stdout.splitlines()
    assert sorted(line.split("\t")[1] for line in lines) == sorted(TEXTS[:2])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("- -", "only once"),
        ("a.wav b.wav --stream", "one recording"),
        ("- --sample-rate 8000", "Add --stream"),
        ("- --out folder", "srt or vtt"),
    ],
)
def test_options_that_do_not_fit_together_are_refused(arguments, message):
    assert message in cli("transcribe", BUNDLE, *arguments.split()).refusal()
