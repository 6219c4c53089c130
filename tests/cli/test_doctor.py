import re
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from paddlespeech_ckpt.cli.self_test import checks, processes
from paddlespeech_ckpt.cli.self_test.worker import Training
from paddlespeech_ckpt.models.table import MODELS
from tests.support import runs
from tests.support.processes import Launcher, cli, fresh_cli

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


@pytest.fixture(scope="module")
def start(recipe, tmp_path_factory):
    out = tmp_path_factory.mktemp("start") / "run"
    runs.train(recipe, out, "train.stop=1 step", "train.ema=null").expect(0)
    return out


@pytest.mark.parametrize("metric", ["train/loss", "train/grad_norm"])
def test_a_device_that_computes_another_number_fails(unbroken, finished, start, metric):
    limits = checks.TOLERANCES["fp32"]
    assert checks.compare_runs(finished, unbroken(), start, limits)[0]
    rows = runs.read_jsonl(finished / "metrics.jsonl")
    for wrong in (rows[2] | {metric: rows[2][metric] * 1.03}, {}):
        runs.write_jsonl(finished / "metrics.jsonl", [*rows[:2], wrong, *rows[3:]])
        assert not checks.compare_runs(finished, unbroken(), start, limits)[0]


class NoUpdate:
    def install(self):
        from paddlespeech_ckpt.job import assembly
        from paddlespeech_ckpt.training.step.gradients import Gradients

        assembly.prove_step = Gradients.apply = lambda *arguments: None


def test_a_device_that_changes_no_weight_fails_although_its_losses_agree(recipe, start, tmp_path):
    slow = runs.train_arguments(recipe, "OUT", "optimizer.lr=1e-5", "train.stop=2 steps")
    sound, stuck = tmp_path / "sound", tmp_path / "stuck"
    for out, faults in {sound: [], stuck: [NoUpdate()]}.items():
        cli(*slow, "--out", out, "--init-from", start, faults=faults).expect(0)
    passes, figures = checks.compare_runs(stuck, sound, start, checks.TOLERANCES["bf16"])
    assert not passes
    assert "change 1.0e+00" in figures
    assert checks.compare_runs(stuck, sound, start, replace(checks.TOLERANCES["bf16"], change=2))[0]
    assert not checks.compare_runs(stuck, stuck, start, checks.TOLERANCES["bf16"])[0]


def test_a_resume_that_ends_with_other_tensors_fails(unbroken, finished):
    assert checks.compare_resumed(unbroken(), finished, 3)[0]
    shutil.rmtree(runs.checkpoints(finished)[-1])
    assert not checks.compare_resumed(unbroken(), finished, 3)[0]


def test_a_training_that_fails_gives_its_cause(recipe, out):
    problem = processes.on_all_ranks([Training(str(recipe), str(out), ["model.hiden=3"])])
    assert "Did you mean 'hidden'" in problem
