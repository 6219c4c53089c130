import itertools

import kaldi_native_fbank
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from paddlespeech_ckpt.audio.augment import SpecAugment
from paddlespeech_ckpt.audio.cepstral import mel_cepstral_distortion, warped_mean
from paddlespeech_ckpt.audio.fbank import Fbank
from paddlespeech_ckpt.audio.io import read_audio
from paddlespeech_ckpt.audio.mel import Mel
from paddlespeech_ckpt.audio.pitch import log_pitch
from paddlespeech_ckpt.audio.statistics import Statistics
from tests.support.runs import SAMPLE

SPEECH = read_audio(SAMPLE / "audio/dev_000.ogg", 16000)
MEL = Mel(16000, 800, 200, 80)


def tone(hertz, rate=16000, seconds=1.0):
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(round(rate * seconds)) / rate)


@pytest.mark.parametrize(
    ("name", "subtype", "rate", "channels"),
    [
        *(
            ("a.wav", subtype, 16000, 1)
            for subtype in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")
        ),
        ("a.flac", None, 44100, 2),
        ("a.ogg", "VORBIS", 22050, 1),
        ("a.ogg", "OPUS", 48000, 2),
        ("a.mp3", None, 32000, 1),
        ("a.wav", None, 8000, 1),
    ],
)
def test_every_encoding_gives_the_clean_samples(tmp_path, name, subtype, rate, channels):
    gains = [1.0] if channels == 1 else [0.5, 1.5]
    soundfile.write(tmp_path / name, np.outer(tone(440, rate), gains), rate, subtype)
    samples = read_audio(tmp_path / name, 16000)
    assert len(samples) == 16000
    np.testing.assert_allclose(samples[2000:-2000], tone(440)[2000:-2000], atol=0.04)


def kaldis_definition(samples, bins):
    frames = np.lib.stride_tricks.sliding_window_view(samples * 32768.0, 400)[::160]
    frames = frames - frames.mean(1, keepdims=True)
    frames = (frames - 0.97 * np.column_stack([frames[:, 0], frames[:, :-1]])) * np.hanning(
        400
    ) ** 0.85
    mels = 1127 * np.log1p(np.array([20, 8000, *np.arange(257) * 16000 / 512]) / 700)
    edges = np.linspace(mels[0], mels[1], bins + 2)
    filters = np.stack([np.interp(mels[2:], edges[n : n + 3], [0, 1, 0]) for n in range(bins)], 1)
    return np.log(np.abs(np.fft.rfft(frames, 512)) ** 2 @ filters)


def test_filterbanks_are_kaldis():
    np.testing.assert_allclose(Fbank(16000, 40)(SPEECH), kaldis_definition(SPEECH, 40), atol=0.01)


@pytest.mark.parametrize("rate", [8000, 16000, 22050, 44100])
def test_filterbanks_are_kaldi_native_fbanks(rate):
    samples = np.concatenate([SPEECH + 0.01, np.zeros(2000, np.float32)])  # an offset, and silence
    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.samp_freq, options.frame_opts.dither, options.mel_opts.num_bins = rate, 0, 40
    oracle = kaldi_native_fbank.OnlineFbank(options)
    oracle.accept_waveform(rate, (samples * 32768).tolist())
    expected = [oracle.get_frame(n) for n in range(oracle.num_frames_ready)]
    np.testing.assert_allclose(Fbank(rate, 40)(samples), expected, atol=2e-3)


@given(st.integers(1, 3000), st.sampled_from([8000, 16000, 22050]))
def test_the_number_of_frames_is_known_ahead(length, rate):
    for features in (Fbank(rate, 8), MEL):
        assert len(features(SPEECH[:length])) == features.frames(length)


def test_the_mel_filters_are_librosas(monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")  # compiling would take a minute
    librosa = pytest.importorskip("librosa")
    filters = librosa.filters.mel(sr=16000, n_fft=800, n_mels=80, fmin=60, fmax=7000)
    np.testing.assert_allclose(Mel(16000, 800, 200, 80, 60, 7000).filters, filters.T, atol=1e-7)


def test_the_spectrum_is_scipys():
    signal = pytest.importorskip("scipy.signal")
    *_, spectrum = signal.stft(np.pad(SPEECH[:8000], 300), nperseg=800, noverlap=600, boundary=None)
    np.testing.assert_allclose(MEL.stft(SPEECH[:8000]), spectrum.T * 400, atol=1e-3)


def test_the_way_back_from_a_spectrogram():
    np.testing.assert_allclose(MEL.istft(MEL.stft(SPEECH))[: len(SPEECH)], SPEECH, atol=1e-5)
    errors = [np.abs(MEL(MEL.griffin_lim(MEL(SPEECH), n)) - MEL(SPEECH)).mean() for n in (0, 32)]
    assert errors[1] < 0.2 < errors[0]


@pytest.mark.parametrize(("hertz", "rate"), [(70, 16000), (130, 8000), (220, 22050), (480, 16000)])
def test_the_pitch_of_a_known_tone(hertz, rate):
    voiced = sum(tone(hertz * n, rate) / n for n in (1, 2, 3)) / 2
    assert np.exp(log_pitch(voiced, rate, np.linspace(0.1, 0.9, 9))) == pytest.approx(
        hertz, rel=0.02
    )


def test_spec_augment_masks_a_copy_within_its_limits():
    features, augment = np.ones((100, 40), "float32"), SpecAugment(freq_width=5, time_share=0.05)
    masked = [augment(features, np.random.default_rng(seed)) for seed in (0, 0, *range(30))]
    assert features.all()
    np.testing.assert_array_equal(masked[0], masked[1])
    for axis in (0, 1):
        assert 5 < max((~matrix.any(axis)).sum() for matrix in masked) <= 10


@given(st.integers(1, 200), st.integers(0, 99))
def test_warps_keep_the_size_the_order_and_the_ends(frames, seed):
    times, bins = np.mgrid[:frames, :40].astype("float32")
    for key, ramp, axis in (("time_warp", times, 0), ("freq_warp", bins, 1)):
        augment = SpecAugment(freq_masks=0, time_masks=0, **{key: 0.2})
        warped = augment(ramp, np.random.default_rng(seed))
        assert (warped.shape, warped.dtype) == (ramp.shape, ramp.dtype)
        np.testing.assert_allclose(warped.take([0, -1], axis), ramp.take([0, -1], axis), atol=1e-3)
        paces = np.diff(warped, axis=axis)
        assert ((paces > 0.8 / 1.2 - 1e-3) & (paces < 1.2 / 0.8 + 1e-3)).all()
        assert ramp.shape[axis] < 40 or not np.allclose(warped, ramp)


def test_statistics_standardise():
    parts = np.split(np.random.default_rng(0).normal(9, 3, (90, 4)).astype("float32"), [7, 50])
    normalised = Statistics.from_bytes(Statistics.measure(parts).to_bytes()).normalise(
        np.concatenate(parts)
    )
    np.testing.assert_allclose(
        [normalised.mean(0), normalised.std(0)], [[0] * 4, [1] * 4], atol=1e-5
    )


@given(st.integers(1, 6), st.integers(1, 6))
def test_time_warping_equals_its_recurrence(rows, columns):
    costs = np.random.default_rng(rows * 7 + columns).random((rows, columns))
    best = np.full((rows + 1, columns + 1), np.inf)
    best[0, 0] = 0
    for i, j in itertools.product(range(rows), range(columns)):
        best[i + 1, j + 1] = costs[i, j] + min(
            best[i, j + 1], best[i + 1, j], best[i, j] + costs[i, j]
        )
    assert warped_mean(costs) == pytest.approx(best[-1, -1] / (rows + columns))


def test_distortion_ignores_pace_and_loudness():
    mel, tilt = MEL(SPEECH), 0.2 * np.cos(np.pi * (np.arange(80) + 0.5) / 80)
    assert mel_cepstral_distortion(mel, mel.repeat(2, axis=0) + 1) < 0.01
    assert mel_cepstral_distortion(mel[:1], mel[:1] + tilt) == pytest.approx(0.1 * 6.1419, rel=1e-3)
