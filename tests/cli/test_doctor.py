import re
import shutil
import sys
from pathlib import Path

import pytest

from paddlespeech_ckpt.cli.self_test import checks, processes
from paddlespeech_ckpt.cli.self_test.worker import Training
from paddlespeech_ckpt.models.table import MODELS
from tests.support import runs
from tests.support.processes import Launcher, fresh_cli

COMMAND = Path(sys.executable).with_name("paddlespeech-ckpt")
CHECKS = [
    *(f"{name} {precision}" for name in MODELS for precision in checks.TOLERANCES),
    *("kill and resume", "memory figures", "profiler trace"),
]


def passed(output):
    return re.findall(r"^(\w[\w ]*?) +ok: ", output, re.MULTILINE)


@pytest.mark.slow
def test_the_self_test_passes():
    assert passed(fresh_cli("doctor", "--train").expect(0).stdout) == CHECKS


@pytest.mark.slow
def test_the_self_test_passes_under_the_launcher(tmp_path):
    launcher = Launcher(tmp_path, ["--nproc_per_node", 2, "--"], COMMAND, "doctor", "--train")
    launcher.process.wait(600)
    assert passed(launcher.wait().expect(0).stderr) == CHECKS * 2


def test_a_device_that_computes_another_loss_fails(unbroken, finished):
    assert checks.compare_losses(finished, unbroken(), 0.01)[0]
    rows = runs.read_jsonl(finished / "metrics.jsonl")
    for wrong in ({"train/loss": rows[2]["train/loss"] * 1.02}, {}):
        runs.write_jsonl(finished / "metrics.jsonl", [*rows[:2], wrong, *rows[3:]])
        assert not checks.compare_losses(finished, unbroken(), 0.01)[0]


def test_a_resume_that_ends_with_other_tensors_fails(unbroken, finished):
    assert checks.compare_resumed(unbroken(), finished, 3)[0]
    shutil.rmtree(runs.checkpoints(finished)[-1])
    assert not checks.compare_resumed(unbroken(), finished, 3)[0]


def test_a_training_that_fails_gives_its_cause(recipe, out):
    problem = processes.on_all_ranks([Training(str(recipe), str(out), ["model.hiden=3"])])
    assert "Did you mean 'hidden'" in problem
