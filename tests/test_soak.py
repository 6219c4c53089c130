"""The soak test passes on a few faults, and its checks can fail."""

import os
import subprocess
import sys

import pytest

from tests.support.processes import ROOT

pytestmark = pytest.mark.slow


def soak(*arguments, env=None):
    line = [sys.executable, "-m", "tools.soak", *arguments]
    return subprocess.run(line, capture_output=True, text=True, env=env, cwd=ROOT)


def test_no_run_is_lost_on_any_task_or_on_two_ranks():
    done = soak("--faults=20", "--most-per-run=5")
    assert done.returncode == 0, done.stderr
    table = {line[:18].strip(): line[18:].split() for line in done.stdout.splitlines()[:14]}
    assert table["fault"] == ["asr", "tts", "vocoder", "all"]
    assert table["all"][-1] == "20"
    assert all(int(count) > 0 for count in table["all"])
    assert int(table["lost rank"][-1]) > 0


@pytest.mark.simulated
def test_no_run_is_lost_on_two_simulated_devices():
    done = soak("--faults=6", "--tasks=asr", "--simulated")
    assert done.returncode == 0, done.stderr


def test_a_run_that_cannot_find_its_checkpoints_fails(tmp_path):
    # Python imports this in every process of the soak test. It hides all checkpoints.
    (tmp_path / "sitecustomize.py").write_text(
        "from paddlespeech_ckpt.checkpoint.store import Store\n"
        "Store.resume_point = lambda *arguments, **keywords: None\n"
    )
    env = os.environ | {"PYTHONPATH": f"{ROOT}{os.pathsep}{tmp_path}", "TMPDIR": str(tmp_path)}
    done = soak("--faults=5", "--tasks=asr", env=env)
    assert done.returncode == 1
    assert "0 of " in done.stdout
