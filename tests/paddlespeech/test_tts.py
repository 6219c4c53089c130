"""FastSpeech2, HiFi-GAN and their features, against PaddleSpeech's own classes."""

import numpy as np
import paddle
import pytest

from paddlespeech_ckpt import load_model
from paddlespeech_ckpt.audio.io import read_audio
from paddlespeech_ckpt.audio.mel import PaddleSpeechMel
from paddlespeech_ckpt.data.frontends.mel import ENERGY, PITCH, VoiceFeatures
from paddlespeech_ckpt.devices.weights import load_weights
from paddlespeech_ckpt.inference.bundle import open_model
from paddlespeech_ckpt.inference.usable import for_inference
from paddlespeech_ckpt.models.fastspeech2.paddlespeech.network import losses
from paddlespeech_ckpt.models.hifigan.conversion import convert_weights
from paddlespeech_ckpt.pretrained.paddlespeech.source import PaddleSpeechSource
from tests.paddlespeech import tts_configs, tts_releases
from tests.support import runs

pytestmark = pytest.mark.pretrained

T = paddle.to_tensor
VOICES = {
    "csmsc": (tts_configs.fastspeech2(width=384, layers=4), None),
    "aishell3": (tts_configs.fastspeech2(48, 2, speaker_width=32), ["SSB05", "SSB01", "SSB09"]),
    "added_speakers": (
        tts_configs.fastspeech2(
            speaker_width=8,
            spk_embed_integration_type="add",
            enable_speaker_classifier=True,
            pitch_embed_kernel_size=9,
            dunits=24,
        ),
        ["b", "a"],
    ),
}


def assert_close(ours, theirs):
    np.testing.assert_allclose(np.asarray(ours), np.asarray(theirs), atol=1e-4, rtol=0)


@pytest.fixture(scope="module")
def speech():
    return read_audio(runs.sample_rows("train", 1)[0]["audio"], 24000)[:24000]


@pytest.fixture(scope="module", params=VOICES)
def voice(request, tmp_path_factory):
    config, speakers = VOICES[request.param]
    folder = tmp_path_factory.mktemp("voice") / request.param
    theirs = tts_releases.write_voice(folder, config, tts_releases.MANDARIN, speakers)
    theirs.acoustic_model.enable_speaker_classifier = False  # Its forward fails on Paddle 3.
    return *open_model(folder, "cpu"), theirs, speakers


@pytest.fixture(scope="module")
def vocoder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vocoder") / "hifigan_csmsc"
    return folder, *tts_releases.write_vocoder(folder, tts_configs.hifigan())


def test_the_features_are_those_of_its_preprocessing(speech):
    from paddlespeech.t2s.datasets.get_feats import Energy, LogMelFBank, Pitch

    # Noise fills the band that the recording lacks, where the logarithm would magnify rounding.
    samples = speech + np.random.default_rng(0).normal(0, 1e-3, len(speech)).astype("float32")
    ours = VoiceFeatures(PaddleSpeechMel(24000, 2048, 300, 80, 80, 7600, 1200))(samples)
    assert_close(ours[:, :PITCH], LogMelFBank(win_length=1200).get_log_mel_fbank(samples))
    assert_close(ours[:, ENERGY], Energy(win_length=1200).get_energy(samples)[:, 0])
    # The trackers differ, so only their scale is the same.
    pitch = Pitch(f0min=80, f0max=400).get_pitch(samples, use_continuous_f0=False)[:, 0]
    assert np.median(np.abs(ours[:, PITCH] - pitch)[pitch > 0]) < 0.03


def test_text_becomes_the_same_samples(voice, vocoder):
    task, network, theirs, speakers = voice
    ours, (folder, their_vocoder, _) = for_inference(task, network), vocoder
    our_vocoder = load_model(tts_releases.pack(folder), "cpu")
    phones = ["n", "i2", "h", "ao3", "sp", "sh", "iii4", "j", "ie4"]
    ids = T([2 + tts_releases.MANDARIN.index(phone) for phone in phones])
    for number, speaker in enumerate(speakers or [None]):
        with paddle.no_grad():
            log_mel = theirs(ids, spk_id=T([number]) if speaker else None)
            samples = their_vocoder(log_mel)[:, 0]
        assert len(log_mel) > len(phones)
        assert samples.std() > 0.01
        tokens = T(ours.tokenizer.encode_sentence(phones)[None])
        mel, _ = network(tokens, T([len(phones) + 2]), T([number]), T([1.0]), T([0.0]))
        assert_close(task.assets.frontend.denormalise(mel[0].numpy()), log_mel)
        assert_close(ours.synthesize("你好，世界。", speaker, vocoder=our_vocoder), samples)


def test_a_padded_batch_has_the_same_losses(voice):
    from paddlespeech.t2s.models.fastspeech2 import FastSpeech2Loss

    _, network, theirs, speakers = voice
    rng, lengths = np.random.default_rng(0), np.array([7, 4])
    is_real = np.arange(7) < lengths[:, None]
    text, durations = rng.integers(2, 12, (2, 7)) * is_real, rng.integers(1, 5, (2, 7)) * is_real
    pitch, energy = (rng.normal(size=(2, 2, 7, 1)) * is_real[..., None]).astype("float32")
    frames = durations.sum(1)
    mel = rng.normal(size=(2, frames.max(), 80)).astype("float32")
    given = [T(x) for x in (text, lengths, mel, frames, durations, pitch, energy)]
    before, after, *predicted, _, _, _ = theirs.acoustic_model(
        *given, spk_id=T([1, 0]) if speakers else None
    )
    expected = FastSpeech2Loss()(
        after, before, *predicted, given[2], *given[4:], given[1], given[3]
    )

    # Ours takes whole recordings: here with 3 frames of silence before the speech, and 2 after.
    def with_ends(rows, first, last):
        return np.stack(
            [np.insert(row, [0, n], [first, last]) for row, n in zip(rows, lengths, strict=True)]
        )

    def per_frame(values):
        rows = map(np.repeat, with_ends(values[..., 0], 9, 9), with_ends(durations, 3, 2))
        return T(np.stack([np.pad(row, (0, frames.max() + 5 - len(row))) for row in rows]))

    found = losses(
        network,
        *(T(with_ends(text, 12, 12)), T(lengths + 2), T([1, 0] if speakers else [0, 0])),
        *(T(with_ends(durations, 3, 2)), T(np.pad(mel, ((0, 0), (3, 2), (0, 0))))),
        *(per_frame(pitch), per_frame(energy)),
    )
    assert_close([float(loss) for loss in found.values()], [float(x) for x in expected[:4]])


def test_a_full_size_vocoder_gives_the_same_samples(tmp_path, speech):
    theirs, _ = tts_releases.write_vocoder(tmp_path / "full", tts_configs.hifigan(512))
    ours = load_model(tmp_path / "full", "cpu")
    log_mel = ours.mel(speech)[20:28]
    assert_close(ours(log_mel), theirs(T(log_mel))[:, 0])


def test_the_gan_losses_are_those_of_its_updater(vocoder, speech):
    from paddlespeech.t2s.modules import losses as criteria

    folder, theirs, discriminator = vocoder
    task, network = open_model(folder, "cpu")
    foreign = PaddleSpeechSource(str(folder)).read_auxiliary("discriminator")
    load_weights(
        task.auxiliary_networks()["discriminator"],
        convert_weights(foreign, task.recipe.model.discriminator),
    )
    real = T(speech[6000:12000].reshape(2, 1, -1))
    log_mel = T(task.data.mel()(speech)[20:40].reshape(2, 10, 80))
    ours = task.loss(network, {"mel": log_mel, "samples": real[:, 0], "step": 1})

    generated = theirs.hifigan_generator(theirs.normalizer(log_mel).transpose([0, 2, 1]))
    fake_maps, real_maps = discriminator(generated), discriminator(real)
    expected = {
        "mel": criteria.MelSpectrogramLoss(24000, 2048, 300, 1200)(generated, real),
        "adversarial": criteria.GeneratorAdversarialLoss(False)(fake_maps),
        "feature": criteria.FeatureMatchLoss(False, False)(fake_maps, real_maps),
        "discriminator": sum(criteria.DiscriminatorAdversarialLoss(False)(fake_maps, real_maps)),
    }
    assert_close([float(ours[name]) for name in expected], [float(x) for x in expected.values()])
