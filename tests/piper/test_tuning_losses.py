"""What the decoder of a tuned voice learns from."""

import numpy as np
import paddle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlespeech_ckpt.audio.mel import Mel
from paddlespeech_ckpt.data.batching.batch import collate, part_of
from paddlespeech_ckpt.devices.device import upload
from paddlespeech_ckpt.models.vits.layers import Gaussian
from paddlespeech_ckpt.models.vits.tuning.losses import SpectralLosses
from paddlespeech_ckpt.models.vits.tuning.segments import Segments, draw_segments
from paddlespeech_ckpt.modules.spectra import Magnitudes
from tests.piper.test_tuning import MODEL
from tests.support import fitting

NO_PRIOR = "model.tuning.prior_weight=0"
SPECTRAL = SpectralLosses(Mel(16000, 1024, 256, 80, 0, 6000))


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    task, batch = fitting.prepare(tmp_path_factory.mktemp("prepared"), MODEL)
    network = task.build_model()
    network.eval()
    return task, network, batch


def vowel(pitch, formant):
    """The magnitudes of a steady sound with one formant, whose power the pitch does not change."""
    harmonics = np.arange(pitch, 7000, pitch)[:, None]
    amplitudes = np.sqrt(pitch) / (1 + ((harmonics - formant) / 500) ** 2) / 1000
    phases = np.random.default_rng(0).uniform(0, 7, harmonics.shape)
    waves = amplitudes * np.sin(2 * np.pi * harmonics * np.arange(8192) / 16000 + phases)
    return Magnitudes(1024, 256)(paddle.to_tensor(waves.sum(0)[None], "float32"))


def errors(real, generated):
    """Of the peaks, of the envelope's log, and of the envelope's peaks."""
    level, envelope_level = (
        paddle.to_tensor([value]) for value in SPECTRAL.levels(real[0].numpy()).values()
    )
    envelope = SPECTRAL.envelope_errors(real, generated, envelope_level)
    return np.array([float(x) for x in (SPECTRAL.peak_error(real, generated, level), *envelope)])


@pytest.mark.parametrize("volume", [0.1, 1, 10])
def test_a_copy_that_is_four_times_as_loud_has_known_errors_at_any_volume(volume):
    real = vowel(120, 700) * volume
    np.testing.assert_allclose(errors(real, real * 4), [1, np.log(4), 1], rtol=1e-4)


def test_the_envelope_shows_the_formant_and_hardly_the_pitch():
    real = vowel(110, 700)
    by_pitch, by_formant = errors(real, vowel(130, 700)), errors(real, vowel(110, 1500))
    assert by_pitch[0] > by_formant[0]
    assert (by_pitch[1:] < by_formant[1:] / 5).all()


def test_a_tone_above_the_recordings_band_counts_only_when_it_is_loud(tmp_path):
    rows = fitting.short_rows()
    task, batch = fitting.prepare(tmp_path, MODEL, rows, ["data.sample_rate=32000", NO_PRIOR])
    assert task.assets.bandwidth < 9000
    network, counts = task.build_model(), batch["segment_frames_lengths"].tolist()
    real = paddle.concat([batch["segment_samples"][n, :count] for n, count in enumerate(counts)])
    times = np.arange(real.shape[1])
    tone = np.sin(2 * np.pi * 13 / 32 * times) * np.hanning(len(times))
    posterior = task.posterior(network, batch, None)

    def losses(level):
        network.decoder.forward = lambda *_: real + paddle.to_tensor(level * tone, "float32")
        found = task.audio_losses(network, batch, None, posterior, posterior)
        return float(found["mel"]), float(found["loss"])

    assert losses(1e-5)[1] == pytest.approx(losses(0)[1], abs=0.01)
    mel, loss = losses(0.3)
    assert mel < 0.01
    assert loss > losses(0)[1] + 1


def test_the_decoder_reads_the_posterior_and_the_prior_with_their_own_noise(tmp_path):
    task, batch = fitting.prepare(tmp_path, MODEL, overrides=["model.noise_scale=0.25"])
    network, read = task.build_model(), []
    decode = network.decoder.forward
    network.decoder.forward = lambda latents, _: read.append(latents.numpy()) or decode(latents, _)
    ones = paddle.ones_like(batch["latent_noise"])
    batch |= {"latent_noise": ones, "segment_draws": batch["segment_draws"] * 0}
    posterior, prior = Gaussian(ones * 10, ones * np.log(2)), Gaussian(ones * 20, ones * np.log(8))
    # A new flow only reverses the channels.
    task.audio_losses(network, batch, network.speaker_vectors(batch["speakers"]), posterior, prior)
    np.testing.assert_allclose(read[0], 10 + 0.5 * 2, rtol=1e-6)
    np.testing.assert_allclose(read[1], 20 + 0.25 * 8, rtol=1e-6)


def test_the_prior_loss_trains_only_what_the_decoder_needs(prepared):
    task, network, batch = prepared
    task.loss(network, batch)["prior"].backward()
    trained = {path.split(".")[0] for path, p in network.named_parameters() if p.grad is not None}
    assert trained == {"decoder", "speakers"}


def test_the_parts_of_a_batch_add_up_also_if_one_draws_nothing_from_the_prior(prepared):
    task, network, batch = prepared
    arrays = {name: value.numpy() for name, value in batch.items() if paddle.is_tensor(value)}
    arrays["segment_draws"][0] = 1

    def losses(rows):
        part = {name: upload(value) for name, value in part_of(arrays, rows).items()}
        found = task.loss(network, part)
        return np.array([float(found[name]) for name in ("prior", "peaks", "loss")]) * len(rows)

    assert losses([0])[0] == 0 < losses([1, 2])[0]
    np.testing.assert_allclose(losses([0]) + losses([1, 2]), losses([0, 1, 2]), rtol=1e-4)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.lists(st.integers(4, 90), min_size=1, max_size=4), st.floats(0.1, 1))
def test_a_segments_samples_and_latent_vectors_are_of_the_same_frames(lengths, share):
    class Network:
        def decoder(self, latents, speaker):
            return latents.flatten(1)

    rng = np.random.default_rng(0)
    recordings = [rng.standard_normal((length, 3), np.float32) for length in lengths]
    arrays = collate([draw_segments(hops, 4, rng) | {"hops": hops} for hops in recordings])
    arrays["segment_draws"][0, 0] = 0
    batch = {name: upload(value) for name, value in arrays.items()}
    chosen = Segments.of(batch).where(arrays["segment_draws"] < share)
    decoded = chosen.decoded(Network(), batch["hops"], None).numpy()
    np.testing.assert_array_equal(decoded, chosen.samples().numpy())
    assert decoded.all()  # None of it is padding.
