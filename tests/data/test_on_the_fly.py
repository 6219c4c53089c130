"""Features on the fly, noise and reverberation, and shards that are screened as they are read."""

import numpy as np
import pytest
import soundfile

from paddlespeech_ckpt.audio.acoustics import add_noise, reverberate
from paddlespeech_ckpt.checkpoint.run_folder import RunFolder
from paddlespeech_ckpt.data import features
from paddlespeech_ckpt.data.batching.examples import Examples, batched_seconds
from paddlespeech_ckpt.data.cache import filling as cache_filling
from paddlespeech_ckpt.data.shards import index
from paddlespeech_ckpt.errors import InputError
from paddlespeech_ckpt.job.preparation import extract_features, read_splits
from paddlespeech_ckpt.recipe.loading import load_recipe
from tests.support import runs, shards

RNG = np.random.default_rng(0)
SPEECH, NOISE = RNG.normal(size=(2, 4000)).astype(np.float32)
ROWS = [np.array([[0, 0], [5, 1]]), np.array([[7, 2]]), np.array([[3, 1], [1, 1]])]


@pytest.fixture
def examples(recipe, tmp_path):
    def make(*overrides):
        run = RunFolder(tmp_path)
        splits = read_splits(load_recipe(str(recipe), overrides), run, None)
        return Examples(splits.task, extract_features(splits, run)["train"])

    return make


def loaded(examples, epoch=0):
    batches = examples.training_batches([(epoch, ROWS[:2]), (epoch, ROWS[2:])])
    return [batch["features"].tobytes() for batch, _ in batches]


def test_features_on_the_fly_are_the_cached_ones(examples, monkeypatch):
    cached, in_a_thread = examples(), examples("data.features=on_the_fly")
    assert (cached.features.is_cached, in_a_thread.features.is_cached) == (True, False)
    assert loaded(in_a_thread) == loaded(cached)
    monkeypatch.setattr(cache_filling, "_WORTH_A_POOL", 0)
    assert loaded(examples("data.features=on_the_fly", "data.workers=2")) == loaded(cached)


def test_a_large_cache_is_made_only_on_request(examples, monkeypatch):
    monkeypatch.setattr(features, "_SURELY_SMALL_SECONDS", 0)
    assert examples().features.is_cached
    monkeypatch.setattr(features, "_LARGEST_CACHE_BYTES", 100_000)
    assert not examples().features.is_cached
    assert examples("data.features=cache").features.is_cached


def test_noise_has_the_requested_level():
    added = add_noise(SPEECH, NOISE[:1000], 12) - SPEECH
    assert 10 * np.log10(np.mean(SPEECH**2) / np.mean(added**2)) == pytest.approx(12, abs=1e-3)
    assert np.corrcoef(added, np.tile(NOISE[:1000], 4))[0, 1] == pytest.approx(1)
    np.testing.assert_array_equal(add_noise(SPEECH, np.zeros(9, np.float32), 12), SPEECH)


def test_reverberation_is_a_convolution_that_keeps_timing_and_power():
    response = NOISE[:500] * 0.05
    response[40] = -1
    expected = np.convolve(SPEECH, response)[40:4040]
    expected *= np.linalg.norm(SPEECH) / np.linalg.norm(expected)
    np.testing.assert_allclose(reverberate(SPEECH, response), expected, atol=1e-4)


@pytest.mark.parametrize("key", ["noise", "reverb"])
def test_augmentation_follows_from_the_epoch_and_spares_evaluation(examples, tmp_path, key):
    folder = tmp_path / "sounds"
    with pytest.raises(InputError, match=f"data.{key}.folder: there is no audio in"):
        examples(f"data.{key}.folder={folder}")
    (folder / "inner").mkdir(parents=True)
    soundfile.write(folder / "short.wav", np.stack([NOISE, SPEECH], 1) / 9, 8000)
    soundfile.write(folder / "inner/long.flac", RNG.normal(size=220_500) / 9, 44100)
    plain = "data.spec_augment=null", "data.distortion=null"
    clean = examples(*plain)
    always, never = (
        examples(*plain, f"data.{key}={{folder: {folder}, share: {share}}}") for share in (1, 0)
    )
    assert loaded(never) == loaded(clean) == loaded(clean, epoch=1)
    assert not set(loaded(always)) & set(loaded(clean))
    assert loaded(always) != loaded(always, epoch=1)
    assert loaded(always) == [always.training_batch(rows, 0)["features"].tobytes() for rows in ROWS]
    assert [len(batch) for batch in loaded(always)] == [len(batch) for batch in loaded(clean)]
    np.testing.assert_array_equal(always.batch([2])["features"], clean.batch([2])["features"])


def test_utterances_outside_the_sample_are_screened_as_they_are_read(
    examples, tmp_path, monkeypatch
):
    for name, size in (("short", 3000), ("long", 6000)):
        soundfile.write(tmp_path / f"{name}.wav", np.resize(NOISE, size) / 9, 16000)
    rows = [{"id": str(n), "audio": "short.wav", "text": "A"} for n in range(200)]
    for row in rows[:20]:
        row["text"] = "A" * 30
    for row in rows[20:30]:
        row["audio"] = "long.wav"
    out = shards.pack(runs.write_jsonl(tmp_path / "m.jsonl", rows), tmp_path / "shards")
    monkeypatch.setattr(index, "SAMPLE_SIZE", 64)
    limits = "data.max_seconds=0.3", "data.max_dropped=0.5", "data.test=null"
    train = examples(f"data.train={out}", "data.dev=null", "data.normalise=[lower]", *limits)

    everything = np.array([[number, 1] for number in range(len(train.utterances))])
    ((batch, skipped),) = train.training_batches([(0, [everything])])

    dropped = runs.read_jsonl(tmp_path / "dropped.jsonl")
    too_short = [line for line in [*skipped, *map(str, dropped)] if "too short" in line]
    assert 0 < len(skipped) < len(too_short) == 20
    assert {(u.text, u.seconds) for u in batch["utterances"]} == {("a", 3000 / 16000)}
    assert len(batch["utterances"]) == 170 - round(0.05 * (64 - len(dropped))), "less the dev set"


def test_a_vocoders_batches_from_shards_are_planned_by_their_crops(tmp_path):
    recipe = runs.write_recipe(tmp_path, runs.TINY_BY_TASK["vocoder"])
    settings = load_recipe(str(recipe), [f"data.train={shards.pack_sample(tmp_path, 5)}"])
    splits = read_splits(settings, run := RunFolder(tmp_path), None)
    seconds = batched_seconds(splits.task, extract_features(splits, run)["train"])
    assert seconds.tolist() == pytest.approx([settings.data.crop_seconds] * 5)
