"""What commands write: onto full disks, through links, over users' files, and to the terminal."""

import json
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest

from paddlespeech_ckpt import EMA, Snapshot, Trainer
from paddlespeech_ckpt.checkpoint import folder
from paddlespeech_ckpt.checkpoint.folder import Checkpoint, Record
from paddlespeech_ckpt.checkpoint.run_folder import RunFolder
from paddlespeech_ckpt.checkpoint.store import Store
from paddlespeech_ckpt.fault_points import Point
from paddlespeech_ckpt.inference.bundle import read_bundle
from tests.support import runs, scripts
from tests.support.faults import (
    KILL,
    At,
    LimitFileSize,
    Signal,
)
from tests.support.processes import cli


def assert_no_room(ended, path):
    ended.expect(1)
    assert "Traceback" not in ended.stderr
    assert f"error: cannot write {path}" in ended.stderr
    assert "Free some space" in ended.stderr


@dataclass
class FromTheStart:
    action: object

    def install(self):
        self.action()


@pytest.mark.parametrize("what", ["bundle", "pdz", "inference", "average", "convert"])
def test_a_full_disk_names_the_output_and_leaves_nothing(unbroken, tmp_path, what):
    arguments = {
        "average": ("ckpt", "average", unbroken(), "--last=1"),
        "convert": ("data", "convert", runs.SAMPLE / "train.jsonl"),
    }.get(what, ("export", unbroken(), f"--format={what}"))
    full = FromTheStart(LimitFileSize(2000))
    if what == "inference":  # enough for Paddle's temporary files, but not for the program
        full = FromTheStart(LimitFileSize(12000))
    assert_no_room(cli(*arguments, "--out", tmp_path / "x", faults=[full]), tmp_path / "x")
    assert not os.listdir(tmp_path)


def test_a_disk_that_fills_at_the_start_or_at_the_bundle_loses_nothing(recipe, unbroken, out):
    start = At(Point.WRITE_FILE, LimitFileSize(700), file="config.yaml")
    assert_no_room(runs.train(recipe, out, faults=[start]), out / "config.yaml")
    end = At(Point.WRITE_TENSORS, LimitFileSize(3000), folder="model")
    assert_no_room(runs.train(recipe, out, faults=[end]), out / "model")
    runs.train(recipe, out).expect(0)
    runs.assert_same_tensors(out / "model", unbroken() / "model")


def test_a_full_stdout_is_one_message(unbroken):
    with open("/dev/full", "w") as full:
        line = [sys.executable, "-m", "paddlespeech_ckpt", "ckpt", "list", unbroken(), "--json"]
        done = subprocess.run(line, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert "No space left" in done.stderr


def test_export_fills_the_current_folder_and_follows_a_link(unbroken, tmp_path, monkeypatch):
    (here := tmp_path / "here").mkdir()
    monkeypatch.chdir(here)
    cli("export", unbroken(), "--out", ".").expect(0)
    assert set(os.listdir()) == folder.own_files(unbroken() / "model")
    assert "is a folder" in cli("export", unbroken(), "--out=.", "--format=pdz").refusal()
    for kind in ("bundle", "pdz"):
        (link := tmp_path / kind).symlink_to(f"far/{kind}")
        cli("export", unbroken(), "--out", link, "--format", kind).expect(0)
        assert link.is_symlink()
    runs.assert_same_tensors(tmp_path / "far/bundle", unbroken() / "model")
    assert (tmp_path / "far/pdz").is_file()


def test_an_export_that_is_ended_leaves_no_partial_folder(unbroken, tmp_path):
    def export(action=None):
        faults = [At(Point.RENAME_FOLDER, action)] if action else []
        return cli("export", unbroken(), "--out", tmp_path / "x", faults=faults)

    export(Signal(signal.SIGTERM)).expect(128 + signal.SIGTERM)
    assert not os.listdir(tmp_path)
    export(KILL).expect(-signal.SIGKILL)
    assert len(os.listdir(tmp_path)) == 1
    export().expect(0)
    assert os.listdir(tmp_path) == ["x"]


def test_convert_keeps_each_differing_target(tmp_path):
    target = tmp_path / "m.jsonl"
    for text in ("first", "second", None):
        if text:
            target.write_text(text)
        cli("data", "convert", runs.SAMPLE / "dev.jsonl", "--out", target).expect(0)
    backups = {path.name: path.read_text() for path in tmp_path.iterdir() if path != target}
    assert backups == {"m.jsonl.bak": "first", "m.jsonl.bak.1": "second"}
    assert len(runs.read_jsonl(target)) == len(runs.read_jsonl(runs.SAMPLE / "dev.jsonl"))


def test_a_resume_keeps_users_files_and_links_and_gets_past_damaged_records(
    recipe, finished, tmp_path
):
    mine = [finished / name for name in ("model/README.md", "decoding/notes.txt", ".partial-notes")]
    for path in mine:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    moved = runs.checkpoints(finished)[0]
    moved.symlink_to(far := shutil.move(moved, tmp_path / "far"))
    with (finished / "metrics.jsonl").open("ab") as metrics:
        metrics.write(b'{"step": 1e999}\n\xff\n[]\n' + b"[" * 10**5 + b"\n")
    runs.train(
        recipe,
        finished,
        "train.stop=15 steps",
        "checkpoint.keep_best=0",
        "checkpoint.keep_latest=1",
    ).expect(0)
    assert [path.read_text() for path in mine] == ["mine"] * 3
    assert runs.saved_steps(finished) == [15]
    assert folder.read(far).record.iteration == 10
    assert [row["step"] for row in runs.history(finished)][-3:] == [12, 14, 15]


@pytest.mark.parametrize(
    "damage",
    [{"dev": 1}, {"test": None}, {"step": 1e999}, {"patience": "x"}, "[" * 10**5, "[]"],
    ids=range(6),
)
def test_damaged_results_count_as_none(finished, damage):
    run = RunFolder(finished)
    results = run.final_results()
    assert results["step"] == 12
    run.results.write_text(damage if isinstance(damage, str) else json.dumps(results | damage))
    assert run.final_results() is None


def test_extreme_values_train_or_are_refused_by_their_key(recipe, out):
    refusal = runs.train(recipe, out, "data.mel_bins=161").refusal()
    assert "data.mel_bins" in refusal
    assert "at most 126" in refusal
    extremes = (f"seed={10**22}", "train.hang_timeout=999999999999 hours", "data.mel_bins=126")
    assert (
        "Traceback" not in runs.train(recipe, out, "train.stop=2 steps", *extremes).expect(0).stderr
    )


def test_file_names_cannot_drive_the_terminal(unbroken, tmp_path):
    name = "a\x1b[2J\x9b"
    audio = shutil.copy(runs.SAMPLE / "audio/test_000.ogg", tmp_path / f"{name}.ogg")
    for arguments in (
        ("export", unbroken(), "--out", tmp_path / name),
        ("ckpt", "average", unbroken(), "--last=1", "--out", tmp_path / f"{name}2"),
        ("ckpt", "list", unbroken(), name),
        ("transcribe", unbroken(), audio),
    ):
        ended = cli(*arguments)
        assert "a\\x1b[2J\\x9b" in ended.stdout + ended.stderr
        assert "\x1b" not in ended.stdout + ended.stderr


def test_ckpt_list_marks_suspect_checkpoints(out):
    for record in (Record(1, 0), Record(2, 0, last_healthy=1, is_suspect=True)):
        Store(out).commit(Checkpoint.of(record, {"main_params": {"w": np.ones(1)}}))
    rows = cli("ckpt", "list", out).expect(0).stdout.splitlines()[1:]
    assert ["suspect" in row for row in rows] == [False, True]


class FirstWeights:
    """A user's extension whose state looks much like a moving average."""

    def initialize(self, trainer):
        weights = trainer.updater.models["main"].state_dict()
        self.copies = {name: tensor.detach().clone() for name, tensor in weights.items()}

    def __call__(self, trainer):
        pass

    def state_dict(self):
        return {"main_params": self.copies}

    def set_state_dict(self, state):
        self.copies = state["main_params"]


@pytest.mark.parametrize("name", ["EMA", "ema", None])
def test_the_moving_average_is_shipped_whatever_its_name(out, name):
    for steps in (3, 6):
        trainer, ema = Trainer(scripts.make_updater(), (steps, "iteration"), out), EMA(0.9)
        trainer.extend(FirstWeights(), name="first", priority=1000)
        if name:
            trainer.extend(ema, name=name)
        trainer.extend(Snapshot())
        trainer.run()
    trained = trainer.updater.models["main"].state_dict()
    expected = ema.state_dict()["main_params"] if name else trained
    shipped = read_bundle(out).models()[0]
    for key, tensor in expected.items():
        np.testing.assert_array_equal(shipped[key], tensor.numpy())
    assert np.array_equal(shipped["fc1.weight"], trained["fc1.weight"].numpy()) == (not name)
