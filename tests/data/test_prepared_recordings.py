"""`data.trim_silence`, `data.loudness` and the check of bandwidth, as a recipe meets them."""

import numpy as np
import pytest
import soundfile

from paddlespeech_ckpt.audio.io import resample
from paddlespeech_ckpt.audio.loudness import loudness
from paddlespeech_ckpt.inference.bundle import open_model
from tests.support import fitting
from tests.support.speech import CLIPS, RATE, TEXTS, hiss

VOICE, VOCODER = "extends: tts/fastspeech2_small", "extends: vocoder/vocos_small"
PREPARED = ("data.trim_silence=true", "data.loudness=-26")


def write(folder, name, samples, **row):
    soundfile.write(folder / f"{name}.wav", samples, RATE)
    return {"id": name, "audio": str(folder / f"{name}.wav"), "text": TEXTS[0]} | row


@pytest.mark.parametrize("features", ["cache", "on_the_fly"])
def test_a_model_gets_prepared_samples_and_the_cache_tells_them_apart(tmp_path, features):
    word = hiss(0.5, 0.1)
    rows = [write(tmp_path, f"{n}", np.pad(word / n, n * RATE)) for n in (1, 2)]

    def samples_with(*keys):
        batch = fitting.prepare(tmp_path, VOCODER, rows, [f"data.features={features}", *keys])[1]
        lengths = batch["mel_lengths"].numpy() * 200
        return [row[:n] for row, n in zip(batch["samples"].numpy(), lengths, strict=True)]

    assert [len(samples) / RATE for samples in samples_with()] == [2.5, 4.5]
    for samples in samples_with(*PREPARED):
        assert len(samples) / RATE == 0.7
        assert loudness(samples, RATE) == pytest.approx(-26, abs=0.05)


def test_a_recording_keeps_the_frames_that_its_durations_or_its_text_need(tmp_path):
    samples = np.pad(hiss(0.3, 0.1), RATE)  # 184 frames, and 40 after trimming
    rows = [
        write(tmp_path, "plain", samples, text="ab"),
        write(tmp_path, "timed", samples, text="ab", durations=[1.15, 1.15]),
        write(tmp_path, "wordy", samples, text="ab" * 30),
    ]
    batch = fitting.prepare(tmp_path, VOICE, rows, PREPARED)[1]
    assert batch["frames_lengths"].tolist() == [40, 184, 184]
    assert batch["durations"].numpy()[1, :4].tolist() == [0, 92, 92, 0]
    loudest = batch["frames"].numpy()[:, :, :80].mean(axis=2).argmax(axis=1)
    assert 80 <= loudest[1] < 104  # where its durations expect the sound
    assert loudest[2] < 40


@pytest.mark.parametrize(
    ("recorded", "keys", "warns"),
    [(8000, [], True), (8000, ["data.fmax=4000"], False), (RATE, [], False)],
)
def test_upsampled_telephone_audio_brings_a_warning(tmp_path, caplog, recorded, keys, warns):
    samples = resample(resample(CLIPS[0], RATE, recorded), recorded, RATE)
    task = fitting.prepare(tmp_path, VOICE, [write(tmp_path, "a", samples)], keys)[0]
    assert task.assets.bandwidth == pytest.approx(recorded / 2, rel=0.06)
    assert ("kHz, and the model reaches 8.0 kHz" in caplog.text) == warns


def test_the_bandwidth_is_stored_with_a_voice_and_not_with_a_recogniser(trained):
    assert 7500 < open_model(trained("tts")[1])[0].assets.bandwidth <= 8000
    assert open_model(trained("conformer")[1])[0].assets.bandwidth is None
