import io
import os
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from paddlespeech_ckpt import InputError, load_model
from paddlespeech_ckpt.audio.io import wav_bytes
from paddlespeech_ckpt.audio.mel import Mel
from paddlespeech_ckpt.audio.wav_stream import stream_wav, write_wav
from paddlespeech_ckpt.models.fastspeech2.settings import durations_in_frames
from tests.support import runs
from tests.support.processes import cli


@pytest.fixture
def voice(trained):
    voice = load_model(trained("tts")[1])
    bias = voice.model.duration.output.bias
    bias.set_value(bias * 0 + 2)  # a few steps have not taught it durations
    return voice


def test_speaker_speed_and_pitch_take_effect(voice):
    plain = voice.synthesize("one two")
    assert len(voice.synthesize("one two", speed=2)) == pytest.approx(len(plain) / 2, abs=320)
    higher = voice.synthesize("one two", pitch=1.5)
    assert len(higher) == len(plain)
    assert not np.allclose(higher, plain)
    assert not np.allclose(voice.synthesize("one two", "john")[:320], plain[:320])


def test_long_text_is_spoken_by_sentence_and_unknown_marks_are_reported(voice, caplog):
    parts = [voice.synthesize("one"), np.zeros(3200), voice.synthesize("two")]
    np.testing.assert_array_equal(voice.synthesize("One. Two"), np.concatenate(parts))
    assert "not trained on '.'" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("one q",), "not trained on 'q'"),
        ((" ",), "nothing to say"),
        (("one", "jon"), "Did you mean 'john'"),
        (("one", None, 0), "speed is a factor"),
    ],
)
def test_what_a_voice_cannot_say_is_refused(voice, arguments, message):
    with pytest.raises(InputError, match=message):
        voice.synthesize(*arguments)


def test_a_vocoder_with_other_features_is_refused_by_the_setting(voice, trained):
    vocoder = load_model(trained("vocoder")[1])
    assert len(voice.synthesize("one", vocoder=vocoder)) == len(voice.synthesize("one"))
    vocoder.mel = Mel(16000, 640, 320, 12, 0, 7000)
    with pytest.raises(InputError, match=r"data\.fmax is 8000 and 7000"):
        voice.synthesize("one", vocoder=vocoder)


def test_the_command_writes_a_file_or_one_for_each_line(trained, tmp_path):
    run, vocoder = trained("tts")[1], trained("vocoder")[1]
    cli(
        "synthesize", run, "--text", "one", "--vocoder", vocoder, "--out", tmp_path / "a.wav"
    ).expect(0)
    assert soundfile.info(tmp_path / "a.wav").samplerate == 16000
    (lines := tmp_path / "lines.txt").write_text("one\n\nq\n")
    assert (
        "lines.txt:3"
        in cli("synthesize", run, "--text-file", lines, "--out", tmp_path / "d").refusal()
    )
    lines.write_text("one\n\ntwo\n")
    cli("synthesize", run, "--text-file", lines, "--out", tmp_path / "d").expect(0)
    assert sorted(path.name for path in (tmp_path / "d").iterdir()) == ["0001.wav", "0003.wav"]
    cli("synthesize", run, "--text-file", lines, "--out", tmp_path / "all.wav").expect(0)
    one, two = (soundfile.read(path)[0] for path in sorted((tmp_path / "d").iterdir()))
    whole = soundfile.read(tmp_path / "all.wav")[0]
    np.testing.assert_array_equal(whole, np.concatenate([one, np.zeros(3200), two]))


def test_a_pipe_gets_each_sentence_before_the_next_is_read(trained):
    run = trained("tts")[1]
    line = [sys.executable, "-m", "paddlespeech_ckpt", "synthesize", run, "--out=-"]
    ended = subprocess.run([*line, "--text=One! Quit"], capture_output=True)
    assert ended.returncode == 2
    assert b"not trained on 'q'" in ended.stderr
    expected = next(load_model(run).stream("One! Quit")).clip(-1, 1)
    np.testing.assert_allclose(soundfile.read(io.BytesIO(ended.stdout))[0], expected, atol=1e-3)


def test_a_written_file_is_libsndfiles_and_a_closed_pipe_is_an_ordinary_error():
    samples = np.array([0, 0.5, -0.25, -1, 1, 3], np.float32)
    write_wav(file := io.BytesIO(), np.split(samples, 2), 8000)
    assert file.getvalue() == wav_bytes(samples, 8000)
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb", buffering=0) as pipe, pytest.raises(BrokenPipeError):
        stream_wav(pipe, [samples], 8000)


@pytest.mark.parametrize(
    ("name", "pictures"),
    [("tts", ["predicted_and_real", "alignment"]), ("vocoder", ["predicted_and_real"])],
)
def test_visualdl_gets_sound_at_its_rate_and_pictures(trained, name, pictures):
    logdir = trained(name)[1] / "visualdl"
    sound = runs.curve(logdir, "audio/0", "audio")[-1].audio
    assert (
        sound.sample_rate
        == soundfile.info(io.BytesIO(sound.encoded_audio_string)).samplerate
        == 16000
    )
    for picture in pictures:
        assert runs.curve(logdir, f"{picture}/0", "image")[
            -1
        ].image.encoded_image_string.startswith(b"\x89PNG")


def test_the_discriminator_rests_during_the_warm_up(trained):
    rows = runs.history(trained("vocoder")[1])
    assert [row["train/discriminator"] > 0 for row in rows] == [False, True, True, True]
    tensors = runs.tensors(runs.checkpoints(trained("vocoder")[1])[-1])
    powers = {
        name.partition("_")[0]: t.item()
        for name, t in tensors.items()
        if name.endswith("beta1_pow_acc")
    }
    assert powers == pytest.approx({"generator": 0.8**9, "discriminator": 0.8**6})


def test_durations_are_read_as_seconds_or_as_frames():
    mel = Mel(16000, 800, 200, 80)
    assert durations_in_frames([0.25, 0, 0.76], 80, mel).tolist() == [20, 0, 60]
    assert durations_in_frames([20, 0, 59], 80, mel).tolist() == [20, 0, 60]
    assert durations_in_frames([5, 5], 80, mel) is None


def test_given_phones_and_durations_replace_the_aligner(trained, tmp_path, out):
    rows = [
        row | {"phones": "AH b", "durations": [0.5, soundfile.info(row["audio"]).duration - 0.5]}
        for row in runs.sample_rows("train", 4)
    ]
    manifest = runs.write_jsonl(tmp_path / "m.jsonl", rows)
    runs.train(
        trained("tts")[0],
        out,
        "data.text=phones",
        *(f"data.{s}={manifest}" for s in ("train", "dev", "test")),
    ).expect(0)
    assert {row["train/alignment"] for row in runs.history(out)} == {0}
    assert load_model(out).read("b AH") == [["b", "AH"]]


def test_a_lexicon_travels_in_the_bundle(trained, tmp_path, out):
    digits = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
    (lexicon := tmp_path / "lexicon").write_text(
        "".join(f"{word} P{n} Q\n" for n, word in enumerate(digits))
    )
    options = ("data.text=lexicon", f"data.lexicon={lexicon}")
    runs.train(trained("tts")[0], out, *options).expect(0)
    lexicon.write_text(lexicon.read_text().replace("P1", "P2"))
    assert "has other entries" in runs.train(trained("tts")[0], out, *options).refusal()
    lexicon.unlink()
    assert load_model(out).read("one") == [["P1", "Q"]]
