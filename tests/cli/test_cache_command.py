import argparse
import json
import os
import subprocess
import sys
import time

import filelock
import pytest

from paddlespeech_ckpt.cli import cache as command
from paddlespeech_ckpt.data.cache import arrays as cache
from paddlespeech_ckpt.errors import InputError
from tests.data.test_cache import counted, values

SHARD = f"{'0' * 32}.safetensors"


@pytest.fixture
def run(capsys):
    def run(*arguments):
        command.configure(parser := argparse.ArgumentParser())
        parsed = parser.parse_args(list(map(str, arguments)))
        parsed.run(parsed)
        return capsys.readouterr().out

    return run


def age(folder, days):
    for path in folder.rglob("*"):
        os.utime(path, (time.time() - days * 86400,) * 2)


def write(path, size):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(bytes(size))
    return path


def test_list_shows_each_kind_with_its_size(run, tmp_path):
    counted(tmp_path, 4)
    size = sum(path.stat().st_size for path in tmp_path.glob("arrays/*/*"))
    write(tmp_path / "arrays" / ("f" * 16) / SHARD, 2000)
    write(tmp_path / "corpora/an4/wav/a.wav", 3_000_000)
    rows = json.loads(run("list", tmp_path, "--json"))
    assert [(row["kind"], row["size"], row["settings"]) for row in rows] == [
        ("arrays", size, "Counting()"),
        ("arrays", 2000, ""),
        ("corpus", 3_000_000, ""),
    ]
    assert f"The cache holds 3.0 MB in {tmp_path}." in run("list", tmp_path)


def test_prune_removes_only_unused_files_of_its_own(run, tmp_path):
    counted(tmp_path, 4)
    old = write(tmp_path / "arrays" / ("f" * 16) / SHARD, 2000)
    others = [write(old.with_name("notes.txt"), 1), write(tmp_path / "corpora/an4/a.wav", 1)]
    age(tmp_path, 40)
    counted(tmp_path, 4)
    assert "Would remove 2.0 kB" in run("prune", tmp_path, "--dry-run")
    assert "Removed 0 bytes" in run("prune", tmp_path, "--unused-days=41")
    assert "Removed 2.0 kB" in run("prune", tmp_path)
    assert not old.exists()
    assert all(path.exists() for path in others)
    assert counted(tmp_path, 4)[0].calls == 0


def test_a_live_reader_keeps_its_folder_and_survives_losing_it(run, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_SECONDS_BETWEEN_NOTES_OF_USE", 0)
    _, arrays = counted(tmp_path, 4)
    age(tmp_path, 40)
    expected = values(arrays)
    assert "Removed 0 bytes" in run("prune", tmp_path)
    run("prune", tmp_path, "--unused-days=0")
    assert not list(tmp_path.rglob("*.safetensors"))
    assert values(arrays) == expected


def test_a_folder_that_is_being_filled_stays(run, tmp_path):
    shard = write(tmp_path / "arrays" / ("f" * 16) / SHARD, 2000)
    with filelock.FileLock(shard.with_name(cache.LOCK)):
        run("prune", tmp_path, "--unused-days=0")
    assert shard.exists()


def test_wrong_arguments_are_named(run, tmp_path):
    with pytest.raises(InputError, match="is not a folder"):
        run("list", tmp_path / "absent")
    with pytest.raises(InputError, match="--unused-days is -1"):
        run("prune", tmp_path, "--unused-days=-1")


def test_paddle_is_not_imported():
    modules = "paddlespeech_ckpt.cli.cache, paddlespeech_ckpt.data.cache.maintenance"
    code = f"import sys, {modules}; sys.exit('paddle' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
