import os
import shutil
import signal

import numpy as np
import pytest
import soundfile

from paddlespeech_ckpt.data import cache
from paddlespeech_ckpt.data.sources import read_source
from paddlespeech_ckpt.recipe.loading import load_task
from paddlespeech_ckpt.tasks.examples import Examples, screen_for
from tests.support import runs
from tests.support.faults import KILL, Before
from tests.support.processes import Process


@pytest.fixture
def manifest(tmp_path):
    rows = [
        row | {"audio": shutil.copy(row["audio"], tmp_path)} for row in runs.sample_rows("dev", 8)
    ]
    return runs.write_jsonl(tmp_path / "m.jsonl", rows)


def features(manifest, folder="cache", *overrides):
    task = load_task(
        "sample/asr", [f"data.cache={manifest.parent / folder}", "data.workers=1", *overrides]
    )
    split = screen_for(task, "m", read_source(manifest), is_training=True)
    return [matrix.tolist() for matrix in Examples(task, split).sample_of_features()]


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


def test_a_cache_cut_off_by_a_kill_or_truncated_is_repaired(manifest):
    expected = features(manifest, "clean")
    Process(fill, manifest, faults=[Before("pathlib:Path.replace", 7, KILL)]).wait().expect(
        -signal.SIGKILL
    )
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
    monkeypatch.setattr(cache, "_WORTH_A_POOL", 9)
    assert features(manifest, "pool", "data.workers=2") == features(manifest)


def test_no_feature_file_stays_mapped(manifest):
    task = load_task("sample/asr", [f"data.cache={manifest.parent / 'cache'}"])
    held = list(
        Examples(task, screen_for(task, "m", read_source(manifest), True)).sample_of_features()
    )
    assert all(np.isfinite(matrix).all() for matrix in held)
    with open("/proc/self/maps") as maps:
        assert str(manifest.parent) not in maps.read()
