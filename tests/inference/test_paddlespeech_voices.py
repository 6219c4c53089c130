"""PaddleSpeech's voices and vocoders, from tiny releases that its own classes wrote."""

import json
import shutil
import signal

import numpy as np
import paddle
import pytest
import soundfile
import yaml

from paddlespeech_ckpt import InputError, load_model
from paddlespeech_ckpt.audio.io import read_audio
from paddlespeech_ckpt.audio.mel import PaddleSpeechMel
from paddlespeech_ckpt.inference.pretrained_models import load_pretrained_weights
from paddlespeech_ckpt.models.hifigan.settings import HifiGanSettings
from paddlespeech_ckpt.recipe.loading import load_recipe
from tests.support import fitting, runs
from tests.support.faults import kill_at_step
from tests.support.processes import ROOT, cli

SAMPLES = ROOT / "tests/formats/paddlespeech_tts"
VOICE, VOCODER = SAMPLES / "voice.zip", SAMPLES / "vocoder.zip"
SHORT_RUN = """
data: {train: train.jsonl, dev: dev.jsonl, batch_seconds: 3}
optimizer: {lr: 1e-5}
schedule: {name: constant, warmup: 0 steps}
train: {stop: 3 steps, microbatches: 1, log_every: 1 step, device: cpu}
checkpoint: {every: 1 step}
"""


def unpack(archive, folder):
    shutil.unpack_archive(archive, folder)
    return folder / archive.stem


def change_config(folder, section, **values):
    config = yaml.safe_load((folder / "default.yaml").read_text())
    config[section] |= values
    (folder / "default.yaml").write_text(yaml.safe_dump(config))


def test_synthesize_gives_paddlespeechs_samples(tmp_path):
    options = ["--text", "One, two.", "--speaker", "p226", "--out", tmp_path / "a.wav"]
    cli("synthesize", VOICE, "--vocoder", VOCODER, *options).expect(0)
    samples, rate = soundfile.read(tmp_path / "a.wav")
    assert rate == 8000
    np.testing.assert_allclose(samples, np.load(SAMPLES / "p226_says_one_two.npy"), atol=1e-4)


def test_an_experiment_folder_finds_its_tables_in_the_dump(tmp_path):
    release, experiment = unpack(VOICE, tmp_path), tmp_path / "tts3/exp/default"
    for pattern, folder in (
        ("*.pdz", experiment / "checkpoints"),
        ("*.yaml", experiment),
        ("*.txt", tmp_path / "tts3/dump"),
        ("*.npy", tmp_path / "tts3/dump/train"),
    ):
        folder.mkdir(parents=True, exist_ok=True)
        for path in release.glob(pattern):
            shutil.move(path, folder)
    voice = load_model(experiment, "cpu")
    assert voice.speakers == ["p225", "p226"]
    usual = voice.synthesize("one two")
    np.testing.assert_array_equal(usual, load_model(VOICE, "cpu").synthesize("one two"))
    assert len(voice.synthesize("one two", speed=0.5)) == 2 * len(usual)
    assert not np.allclose(voice.synthesize("one two", pitch=1.5), usual)
    with pytest.raises(InputError, match="not trained on 'AY1'"):
        voice.synthesize("nine")


def test_a_vocoder_with_our_features_is_refused(trained):
    with pytest.raises(InputError, match=r"data\.mel_style is paddlespeech and standard"):
        load_model(VOICE, "cpu").synthesize("one", vocoder=load_model(trained("vocoder")[1], "cpu"))


@pytest.mark.parametrize(
    ("archive", "damage", "message"),
    [
        (
            VOICE,
            lambda f: change_config(f, "model", decoder_type="cnndecoder"),
            "cnndecoder' is not",
        ),
        (VOICE, lambda f: change_config(f, "model", elayers=2), "do not fit its default.yaml"),
        (VOICE, lambda f: (f / "speaker_id_map.txt").unlink(), "has no speaker_id_map.txt"),
        (VOICE, lambda f: (f / "phone_id_map.txt").write_text("a 0\nb\n"), r"txt:2: write a name"),
        (VOICE, lambda f: (f / "phone_id_map.txt").write_text("a 0\nb 2\n"), "count up from 0"),
        (VOICE, lambda f: (f / "speech_stats.npy").write_bytes(b"\x93NUM"), "16 means"),
        (VOCODER, lambda f: np.save(f / "feats_stats.npy", np.zeros((2, 16))), "above zero"),
        (
            VOCODER,
            lambda f: change_config(f, "generator_params", out_channels=4),
            "only one with 1",
        ),
    ],
)
def test_a_release_that_cannot_be_used_says_why(tmp_path, archive, damage, message):
    damage(folder := unpack(archive, tmp_path))
    with pytest.raises(InputError, match=message):
        load_model(folder, "cpu")


def test_a_fine_tuned_voice_resumes_without_the_release_and_keeps_what_it_knew(tmp_path, out):
    release = unpack(VOICE, tmp_path)
    (release / "pitch_stats.npy").unlink()
    text = f"extends: tts/fastspeech2\nmodel: {{pretrained: {release}}}{SHORT_RUN}"
    recipe, unbroken = runs.write_recipe(tmp_path, text), tmp_path / "unbroken"
    runs.train(recipe, unbroken).expect(0)
    runs.train(recipe, out, faults=kill_at_step(3)).expect(-signal.SIGKILL)
    shutil.rmtree(release)
    assert "Resuming" in runs.train(recipe, out).expect(0).stderr
    runs.assert_same_tensors(out / "model", unbroken / "model")

    old, new = load_model(VOICE, "cpu"), load_model(out, "cpu")
    assert set(new.tokenizer.symbols) > set(old.tokenizer.symbols)
    rows = [voice.model.embedding.weight.numpy()[voice.tokenizer.ids["W"]] for voice in (old, new)]
    np.testing.assert_allclose(*rows, atol=1e-4)
    assert len(new.synthesize("nine", vocoder=load_model(VOCODER, "cpu")))
    mean = json.loads((out / "model/statistics.json").read_text())["mean"]
    assert mean[:-2] == np.load(unpack(VOICE, tmp_path) / "speech_stats.npy")[0].tolist()
    assert 4.4 < mean[-2] < 5.2  # the log pitch of these men, measured in place of the missing file


@pytest.mark.learns
def test_a_fine_tuned_voice_learns_its_alignment_and_the_new_speech(tmp_path):
    task, batch = fitting.prepare(
        tmp_path, f"extends: tts/fastspeech2\nmodel: {{pretrained: {VOICE}}}"
    )
    paddle.seed(0)
    load_pretrained_weights(task, network := task.build_model())
    first, *_, last = fitting.fit(task, network, batch, 40, 5e-3)
    for term in ("mel", "duration", "pitch", "energy", "alignment"):
        assert last[term] < first[term] - 0.05 * abs(first[term]), term


def test_a_vocoder_is_fine_tuned_with_its_discriminators_and_resumes(tmp_path, out):
    text = f"extends: vocoder/hifigan\nmodel: {{pretrained: {VOCODER}}}{SHORT_RUN}"
    recipe, unbroken = runs.write_recipe(tmp_path, text), tmp_path / "unbroken"
    assert "tensors of the discriminator" in runs.train(recipe, unbroken).expect(0).stderr
    runs.train(recipe, out, faults=kill_at_step(3)).expect(-signal.SIGKILL)
    runs.train(recipe, out).expect(0)
    runs.assert_same_tensors(*(runs.checkpoints(run)[-1] for run in (out, unbroken)))
    old, new = load_model(VOCODER, "cpu"), load_model(out, "cpu")
    log_mel = old.mel(read_audio(runs.sample_rows("dev", 1)[0]["audio"], 8000))
    assert 0 < np.abs(new(log_mel) - old(log_mel)).max() < 0.05


def test_griffin_lim_inverts_paddlespeechs_features():
    mel = PaddleSpeechMel(8000, 512, 120, 40, 80, 3800, 400)
    samples = read_audio(runs.sample_rows("dev", 1)[0]["audio"], 8000)
    np.testing.assert_allclose(mel.istft(mel.stft(samples))[: len(samples)], samples, atol=1e-5)
    log_mel = mel(samples)
    assert len(log_mel) == mel.frames(len(samples))
    assert np.median(np.abs(mel(mel.griffin_lim(log_mel))[:-1] - log_mel)) < 0.1


def test_the_default_upsampling_fits_any_hop():
    assert HifiGanSettings().scales_for(300) == (5, 5, 4, 3)
    for hop in range(2, 600, 2):
        scales = HifiGanSettings().scales_for(hop)
        assert np.prod(scales) == hop
        assert min(scales) >= 2


@pytest.mark.parametrize(
    ("config", "override", "message"),
    [
        ("vocoder/hifigan", "model.upsample_scales=[5, 5]", "which is 256"),
        ("vocoder/hifigan", "model.channels=8", "16 or more"),
        ("vocoder/hifigan", "model.block_kernels=[3]", "one list for each"),
        ("vocoder/hifigan", "data.crop_seconds=0.01", "fill a window"),
        ("vocoder/hifigan", "data.win_length=800", "needs mel_style"),
        ("vocoder/vocos", "data.mel_style=paddlespeech", "Train a HiFi-GAN"),
    ],
)
def test_settings_that_do_not_fit_are_refused(config, override, message):
    with pytest.raises(InputError, match=message):
        load_recipe(config, [override], kinds=("configs",))


def test_bundles_that_were_stored_give_paddlespeechs_samples():
    voice, vocoder = (
        load_model(SAMPLES / f"{name}_bundle", "cpu") for name in ("voice", "vocoder")
    )
    samples = voice.synthesize("One, two.", "p226", vocoder=vocoder)
    np.testing.assert_allclose(samples, np.load(SAMPLES / "p226_says_one_two.npy"), atol=1e-4)
