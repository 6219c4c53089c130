import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddlespeech_ckpt.audio.distortion import Distortion

DECIBELS = 10 / np.log(10)


def features(frames, seed=0):
    made = np.random.default_rng(seed).normal(12, 3, (frames, 40)).astype("float32")
    made.flags.writeable = False  # like the cache's
    return made


def test_by_default_nothing_is_changed_or_drawn():
    rng, clean = np.random.default_rng(0), features(50)
    assert np.array_equal(Distortion()(clean, rng), clean)
    assert rng.random() == np.random.default_rng(0).random()


@given(st.integers(1, 200), st.integers(0, 99))
def test_the_shape_and_the_type_stay(frames, seed):
    clean = features(frames, seed)
    changed = Distortion(noise=1, contrast=0.2, swell_db=3)(clean, np.random.default_rng(seed))
    assert (changed.shape, changed.dtype) == (clean.shape, clean.dtype)
    assert np.isfinite(changed).all()
    assert not np.array_equal(changed, clean)


def test_noise_fills_the_pauses_of_its_share_at_its_level():
    clean, rng = np.full((20, 40), -15, "float32"), np.random.default_rng(0)
    clean[0] = 20
    heard = np.array([Distortion(noise=0.5, noise_db=(30, 30))(clean, rng) for _ in range(400)])
    noisy = heard[heard[:, 1, 0] > 0]
    assert len(noisy) == pytest.approx(200, abs=30)
    assert (20 - noisy[:, 1:].mean()) * DECIBELS == pytest.approx(30, abs=0.5)
    assert noisy[:, 0].mean() == pytest.approx(20, abs=0.01)


def test_contrast_scales_around_the_mean_and_a_swell_moves_whole_frames():
    clean, rng = features(30000), np.random.default_rng(0)
    scaled = Distortion(contrast=0.2)(clean, rng)
    assert scaled.mean(0) == pytest.approx(clean.mean(0), abs=0.01)
    assert 0.01 < abs(scaled.std() / clean.std() - 1) < 0.2
    swell = (Distortion(swell_db=3)(clean, rng) - clean) * DECIBELS
    assert np.ptp(swell, axis=1).max() < 1e-3
    assert swell.std() == pytest.approx(3 * (2 / 3) ** 0.5, rel=0.1)  # less between the knots
