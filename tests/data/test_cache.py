import errno
import os
import shutil
import signal
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import soundfile

from paddlespeech_ckpt.audio.io import read_audio
from paddlespeech_ckpt.data import probe
from paddlespeech_ckpt.data.cache import arrays as cache
from paddlespeech_ckpt.data.cache import file_format as shards
from paddlespeech_ckpt.data.cache import filling as cache_filling
from paddlespeech_ckpt.data.features import SplitFeatures
from paddlespeech_ckpt.data.screening import screen
from paddlespeech_ckpt.data.source_screening import screen_audio
from paddlespeech_ckpt.data.sources import read_source
from paddlespeech_ckpt.data.utterance import Utterance
from paddlespeech_ckpt.errors import InputError, RunError
from paddlespeech_ckpt.fault_points import Point
from paddlespeech_ckpt.job.preparation import task_for_screening
from paddlespeech_ckpt.recipe.loading import load_recipe
from paddlespeech_ckpt.tasks.asr import AsrTask
from paddlespeech_ckpt.tasks.evaluation import ScoredExamples
from paddlespeech_ckpt.tasks.screening import screen_for_task
from tests.support import runs
from tests.support.faults import (
    KILL,
    Every,
    at_step,
)
from tests.support.processes import Process


@pytest.fixture
def manifest(tmp_path):
    rows = [
        row | {"audio": shutil.copy(row["audio"], tmp_path)} for row in runs.sample_rows("dev", 8)
    ]
    return runs.write_jsonl(tmp_path / "m.jsonl", rows)


def screened(manifest, folder="cache", *overrides):
    """The sample recipe's task, and the manifest as its screened training set."""
    recipe = load_recipe(
        "sample/asr", [f"data.cache={manifest.parent / folder}", "data.workers=1", *overrides]
    )
    split = screen_audio(recipe.data, "m", read_source(manifest))
    task = task_for_screening(AsrTask, recipe, split)
    return task, screen_for_task(task, split, is_training=True)


def extract(task, split):
    return SplitFeatures(task.assets.frontend, split)


def features(manifest, folder="cache", *overrides):
    return [matrix.tolist() for matrix in extract(*screened(manifest, folder, *overrides)).sample()]


def fill(manifest):
    features(manifest)


def test_features_are_computed_once_for_the_same_audio_and_settings(manifest, caplog):
    first = features(manifest)
    caplog.clear()
    assert features(manifest) == first
    assert not caplog.messages
    assert len(features(manifest, "cache", "data.mel_bins=9")[0][0]) == 9


def test_an_edited_file_refreshes_its_features_even_with_its_old_time(manifest, caplog):
    before, path = features(manifest), manifest.parent / "dev_003.ogg"
    status, (samples, rate) = path.stat(), soundfile.read(path)
    soundfile.write(path, samples[::-1], rate)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    after = features(manifest)
    assert [n for n in range(8) if after[n] != before[n]] == [3]
    assert caplog.messages[-1] == "Features of m (1 utterances)"


@dataclass
class KillOnceCached:
    cache: Path
    shards: int

    def __call__(self):
        if len(list(self.cache.rglob("[!.]*.safetensors"))) >= self.shards:
            KILL()


def test_a_cache_cut_off_by_a_kill_or_truncated_is_repaired(manifest):
    expected = features(manifest, "clean")
    kill = Every(Point.RENAME_FILE, KillOnceCached(manifest.parent / "cache", shards=4))
    Process(fill, manifest, faults=[kill]).wait().expect(-signal.SIGKILL)
    assert list((manifest.parent / "cache").rglob(".partial*"))
    for shard in list((manifest.parent / "cache").rglob("[!.]*.safetensors"))[::2]:
        os.truncate(shard, shard.stat().st_size - 1)
    assert features(manifest) == expected
    assert not list((manifest.parent / "cache").rglob(".partial*"))


def test_two_processes_share_a_cache(manifest):
    for process in [Process(fill, manifest) for _ in range(2)]:
        process.wait().expect(0)
    assert features(manifest) == features(manifest, "alone")
    assert len(list((manifest.parent / "cache").rglob("*.safetensors"))) == len(
        list((manifest.parent / "alone").rglob("*.safetensors"))
    )


def test_worker_processes_compute_the_same(manifest, monkeypatch):
    monkeypatch.setattr(cache_filling, "_WORTH_A_POOL", 9)
    assert features(manifest, "pool", "data.workers=2") == features(manifest)


def test_no_feature_file_stays_mapped(manifest):
    held = list(extract(*screened(manifest)).sample())
    assert all(np.isfinite(matrix).all() for matrix in held)
    with open("/proc/self/maps") as maps:
        assert str(manifest.parent) not in maps.read()


def zero_a_block(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(64))


DAMAGE = {
    "zeroed": zero_a_block,
    "truncated": lambda path: os.truncate(path, path.stat().st_size // 2),
    "deleted": os.unlink,
}


@dataclass
class DamageShards:
    folder: object
    how: str

    def __call__(self):
        for path in self.folder.rglob("*.safetensors"):
            DAMAGE[self.how](path)


def test_cached_features_are_the_extractors_bit_for_bit(manifest):
    task, split = screened(manifest)
    cached = extract(task, split).sample()
    for utterance, matrix in zip(split.utterances, cached, strict=True):
        expected = task.assets.frontend.extract(read_audio(utterance.audio, task.data.sample_rate))
        assert (matrix.dtype, matrix.tobytes()) == (expected.dtype, expected.tobytes())


@pytest.mark.parametrize("how", DAMAGE)
def test_damage_between_two_starts_is_repaired_for_good(manifest, caplog, how):
    expected = features(manifest)
    DamageShards(manifest.parent / "cache", how)()
    assert features(manifest) == expected
    assert ("damaged cache file" in caplog.text) == (how != "deleted")
    assert features(manifest) == expected  # stores what the last start had to compute on reading
    caplog.clear()
    assert features(manifest) == expected
    assert not caplog.messages


@pytest.mark.parametrize("how", ["zeroed", "deleted"])
def test_damage_during_training_does_not_change_the_run(recipe, unbroken, out, tmp_path, how):
    fault = at_step(2, DamageShards(tmp_path / "cache", how))
    ended = runs.train(recipe, out, f"data.cache={tmp_path / 'cache'}", faults=[fault]).expect(0)
    assert "computed again" in ended.stderr
    runs.assert_same_run(out, unbroken())


class Counting:
    calls = 0

    def __call__(self, utterance):
        self.calls += 1
        return np.full((utterance.line % 3, 2), utterance.line, np.float32)

    def __repr__(self):
        return "Counting()"


def counted(folder, count):
    compute, keys = Counting(), range(1, count + 1)
    utterances = [Utterance(str(key), "", "", line=key) for key in keys]
    return compute, cache.CachedArrays(folder, compute, utterances, keys, 1, "Counting")


def values(arrays):
    return [(arrays[n].dtype, arrays[n].tolist()) for n in range(len(arrays))]


def test_no_flipped_bit_in_a_shard_changes_a_value(tmp_path):
    expected = values(counted(tmp_path, 2)[1])
    (folder,) = (tmp_path / "arrays").iterdir()
    shutil.rmtree(folder)
    path = shards.write_shard(folder, [(n + 1, np.float32(expected[n][1])) for n in range(2)])
    sound, rng = path.read_bytes(), np.random.default_rng(0)
    assert counted(tmp_path, 2)[0].calls == 0
    for at in range(len(sound)):
        for shard in folder.glob("*.safetensors"):
            shard.unlink()
        path.write_bytes(sound[:at] + bytes([sound[at] ^ 1 << rng.integers(8)]) + sound[at + 1 :])
        assert values(counted(tmp_path, 2)[1]) == expected


def test_a_cache_deleted_under_a_reader_is_computed_once_more_and_stored(tmp_path, caplog):
    compute, arrays = counted(tmp_path, 130)
    expected = values(arrays)
    shutil.rmtree(tmp_path / "arrays")
    assert values(arrays) == values(arrays) == expected
    assert compute.calls == 2 * 130
    assert caplog.text.count("computed again") == 1
    assert counted(tmp_path, 130)[0].calls == 2  # two shards of 64 were stored


def test_reading_goes_on_when_repairs_cannot_be_stored(tmp_path):
    _, arrays = counted(tmp_path, 70)
    expected = values(arrays)
    shutil.rmtree(tmp_path / "arrays")
    (tmp_path / "arrays").touch()
    assert values(arrays) == values(arrays) == expected


def fail_to_read(file, frames):
    raise OSError(errno.EIO, "Input/output error")


def read_nothing(file, frames):
    return np.zeros(0, np.float32)


@pytest.mark.parametrize(
    ("outage", "reason"), [(fail_to_read, "unreadable"), (read_nothing, "empty")]
)
def test_an_outage_of_the_corpus_is_not_remembered(manifest, monkeypatch, tmp_path, outage, reason):
    with monkeypatch.context() as patch:
        patch.setattr(probe, "read_mono", outage)
        during = screen("m", read_source(manifest), tmp_path / "cache", 1)
    assert [dropped.reason.split()[0] for dropped in during.dropped] == [reason] * 8
    assert len(screen("m", read_source(manifest), tmp_path / "cache", 1).utterances) == 8


def test_a_read_that_ends_early_is_not_cached(manifest, monkeypatch):
    expected, read = features(manifest, "clean"), probe.read_mono

    def cut_next_read():
        def cut(file, frames):
            monkeypatch.setattr(probe, "read_mono", read)
            return read(file, frames)[:-999]

        monkeypatch.setattr(probe, "read_mono", cut)

    cut_next_read()
    task, split = screened(manifest)
    cut_next_read()
    with pytest.raises(InputError, match=r"dev_000\.ogg could only be read in part"):
        extract(task, split)
    assert features(manifest) == expected


def test_a_file_replaced_after_its_check_is_not_stored_under_its_old_digest(manifest, tmp_path):
    expected, path = features(manifest, "clean"), tmp_path / "dev_003.ogg"
    task, split = screened(manifest)
    original, (samples, rate) = path.read_bytes(), soundfile.read(path)
    soundfile.write(path, samples[::-1], rate)
    with pytest.raises(InputError, match=r"dev_003\.ogg has changed since it was checked"):
        extract(task, split)
    path.write_bytes(original)
    assert features(manifest) == expected


def test_a_repair_never_uses_audio_that_has_changed(manifest, tmp_path):
    task, split = screened(manifest)
    examples = ScoredExamples(task, extract(task, split))
    shutil.rmtree(tmp_path / "cache")
    shutil.copy(tmp_path / "dev_000.ogg", tmp_path / "dev_003.ogg")
    with pytest.raises(RunError, match=r"dev_003\.ogg has changed since it was checked"):
        examples.batch([3])
