import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddlespeech_ckpt.data.frontends.mel import MelData
from paddlespeech_ckpt.job.resume.stored_values import ORIGINS, origins_of, with_stored_values
from paddlespeech_ckpt.recipe.loading import load_recipe, parse_recipe
from paddlespeech_ckpt.recipe.task_lookup import find_task


@pytest.mark.parametrize("recipe", ["sample/tts", "sample/vocoder"])
@pytest.mark.parametrize(
    ("keys", "n_fft", "hop_length"),
    [
        ("", 800, 200),
        ("hop_length=100", 800, 100),
        ("n_fft=1200", 1200, 200),
        ("sample_rate=8000", 400, 100),
        ("sample_rate=24000", 1200, 300),
        ("sample_rate=22050 n_fft=1024", 1024, 256),
        ("sample_rate=22050 hop_length=256", 1024, 256),
        ("sample_rate=8000 n_fft=800 hop_length=200", 800, 200),
    ],
)
def test_the_window_and_the_hop_follow_the_rate_unless_set(recipe, keys, n_fft, hop_length):
    data = load_recipe(recipe, [f"data.{key}" for key in keys.split()]).data
    stored = data.model_dump()
    assert (stored["n_fft"], stored["hop_length"]) == (n_fft, hop_length)
    assert (data.mel().n_fft, data.mel().hop_length) == (n_fft, hop_length)


def test_a_run_that_was_stored_with_the_old_defaults_keeps_them():
    recipe = load_recipe("sample/tts", ["data.sample_rate=8000"])
    stored = recipe.with_values("data", n_fft=800, hop_length=200)
    document = with_stored_values(
        recipe, stored, {ORIGINS: json.dumps(origins_of(recipe)).encode()}
    )
    assert parse_recipe(document, find_task(document)).data.mel() == stored.data.mel()


@given(st.integers(4000, 192_000))
def test_the_defaults_last_equally_long_at_every_rate(rate):
    data = MelData(sample_rate=rate)
    assert data.hop_length / rate == pytest.approx(0.0125, rel=0.02)
    assert data.n_fft == 4 * data.hop_length
    assert MelData(**data.model_dump()) == data
