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
from paddlespeech_ckpt.modules.layers import TimeConv
from paddlespeech_ckpt.modules.masks import zero_padding
from paddlespeech_ckpt.modules.spectra import Magnitudes
from tests.piper.test_tuning import MODEL
from tests.support import fitting

SPECTRAL = SpectralLosses(Mel(16000, 1024, 256, 80, 0, 6000))
NOISE = np.random.default_rng(0).normal(0, 1e-4, 8192)


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    task, batch = fitting.prepare(tmp_path_factory.mktemp("prepared"), MODEL)
    network = task.build_model()
    network.eval()
    return task, network, batch


def vowel(pitch, formant):
    """A steady sound with one formant, whose power the pitch does not change."""
    harmonics = np.arange(pitch, 7000, pitch)[:, None]
    amplitudes = np.sqrt(pitch) / (1 + ((harmonics - formant) / 500) ** 2) / 1000
    phases = np.random.default_rng(0).uniform(0, 7, harmonics.shape)
    waves = amplitudes * np.sin(2 * np.pi * harmonics * np.arange(8192) / 16000 + phases)
    return paddle.to_tensor(waves.sum(0)[None] + NOISE, "float32")


def errors(real, generated):
    """Of the peaks, of the envelope's log, and of the envelope's peaks."""
    levels = SPECTRAL.levels(Magnitudes(1024, 256)(real)[0].numpy())
    level, envelope_level = (paddle.to_tensor([value]) for value in levels.values())
    envelope = SPECTRAL.envelope_errors(real, generated, envelope_level)
    peaks = SPECTRAL.peak_error(SPECTRAL.spectra(real, generated), level)
    return np.array([float(x) for x in (peaks, *envelope)])


@pytest.mark.parametrize("volume", [0.1, 1, 10])
def test_a_copy_that_is_four_times_as_loud_has_known_errors_at_any_volume(volume):
    real = paddle.to_tensor(NOISE[None] * 1000 * volume, "float32")
    np.testing.assert_allclose(errors(real, real * 4), [1, np.log(4), 1], rtol=0.03)


def test_the_hum_is_that_of_numpy_and_tells_a_repeated_frame_from_noise():
    noise, repeated = NOISE * 1000, np.tile(NOISE[:256] * 1000, 32)
    found = []
    for samples in (noise, noise + repeated, noise + repeated * 10):
        padded = np.pad(samples, 384, "reflect")
        windows = np.lib.stride_tricks.sliding_window_view(padded, 1024)[::256]
        phases = np.angle(np.fft.rfft(windows * np.hanning(1025)[:-1]))
        segment = paddle.to_tensor(samples[None], "float32")
        found.append(float(SPECTRAL.hum(SPECTRAL.spectra(segment, segment))))
        assert found[-1] == pytest.approx(np.mean(abs(np.exp(1j * phases).mean(0)) ** 2), rel=1e-3)
    assert found[0] < 0.05 < 0.2 < found[1] < 0.6 < found[2]


def test_the_envelope_shows_the_formant_and_hardly_the_pitch():
    real = vowel(110, 700)
    by_pitch, by_formant = errors(real, vowel(130, 700)), errors(real, vowel(110, 1500))
    assert by_pitch[0] > by_formant[0]
    assert (by_pitch[1:] < by_formant[1:] / 5).all()


def test_a_tone_above_the_recordings_band_counts_only_when_it_is_loud(tmp_path):
    rows = fitting.short_rows()
    keys = ["data.sample_rate=32000", "model.tuning.prior_weight=0", "model.tuning.hum_weight=0"]
    task, batch = fitting.prepare(tmp_path, MODEL, rows, keys)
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


@pytest.mark.parametrize("name", ["envelope", "hum"])
def test_a_loss_counts_in_proportion_to_its_weight(tmp_path, name):
    losses = []
    for weight in (0, 10, 30):
        overrides = [f"model.tuning.{name}_weight={weight}"]
        task, batch = fitting.prepare(tmp_path, MODEL, overrides=overrides)
        paddle.seed(0)
        network = task.build_model()
        network.eval()
        losses.append(float(task.loss(network, batch)["loss"]))
    assert losses[1] > losses[0] + 0.1
    assert losses[2] - losses[0] == pytest.approx(3 * (losses[1] - losses[0]), rel=0.01)


@pytest.mark.parametrize(("share", "count"), [(0.001, 1), (0.15, 3), (1, 20)])
def test_the_segments_add_up_to_the_decoded_share(share, count):
    assert draw_segments(np.ones((80, 3)), 4, share, None)["segment_frames"].shape == (count, 4)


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


def some_segments(lengths, share):
    """And their batch, which has the recordings' samples in `hops`."""
    rng = np.random.default_rng(0)
    recordings = [rng.standard_normal((length, 3), np.float32) for length in lengths]
    arrays = collate([draw_segments(hops, 4, 0.25, rng) | {"hops": hops} for hops in recordings])
    arrays["segment_draws"][0, 0] = 0
    arrays["spectrogram_lengths"] = arrays["hops_lengths"]
    batch = {name: upload(value) for name, value in arrays.items()}
    return Segments.of(batch).where(arrays["segment_draws"] < share), batch


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.lists(st.integers(4, 90), min_size=1, max_size=4), st.floats(0.1, 1))
def test_a_segments_samples_and_latent_vectors_are_of_the_same_frames(lengths, share):
    chosen, batch = some_segments(lengths, share)
    cut = chosen.cut(batch["hops"]).flatten(1).numpy()
    np.testing.assert_array_equal(cut, chosen.samples().numpy())
    assert cut.all()  # None of it is padding.


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.lists(st.integers(4, 90), min_size=1, max_size=4), st.floats(0.1, 1))
def test_a_flow_that_reaches_16_frames_gives_segments_as_if_it_read_everything(lengths, share):
    chosen, batch = some_segments(lengths, share)
    convolution = TimeConv(3, 3, 33)

    def flow(x, lengths):
        return convolution(zero_padding(x + 1, lengths))

    whole = chosen.cut(flow(batch["hops"], batch["hops_lengths"]))
    np.testing.assert_allclose(chosen.through(flow, batch["hops"]), whole, atol=1e-5)
