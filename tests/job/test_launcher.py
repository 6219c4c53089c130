"""Under the real `paddle.distributed.launch`."""

import os
import re
import signal
import sys
from pathlib import Path

import psutil
import pytest

from tests.support import runs
from tests.support.processes import ROOT, Launcher, command, free_ports, on_ranks, wait_until

SCRIPT = ROOT / "recipes/train.py"
COMMAND = Path(sys.executable).with_name("paddlespeech-ckpt")
ENDLESS = ("train.stop=100000 steps", "train.log_every=1 step", "checkpoint.every=1000 steps")


def launch(logs, options, recipe, out, *overrides, **keywords):
    arguments = runs.train_arguments(recipe, out, *overrides)[1:]
    return Launcher(logs, options, SCRIPT, *arguments, **keywords)


def wait_for_steps(out):
    wait_until(lambda: (out / "metrics.jsonl").exists() and len(runs.history(out)) > 3)


@pytest.mark.parametrize("shared", [True, False], ids=["shared folder", "separate folders"])
@pytest.mark.slow
def test_two_nodes_train_a_recipe(recipe, unbroken, tmp_path, shared):
    options = ["--master", f"127.0.0.1:{free_ports(1)[0]}", "--nnodes", 2, "--nproc_per_node", 1]
    nodes = [
        launch(
            tmp_path / f"log{n}",
            [*options, "--rank", n],
            recipe,
            tmp_path / f"run{0 if shared else n}",
        )
        for n in range(2)
    ]
    for node in nodes:
        node.wait().expect(0)
    runs.assert_same_run(tmp_path / "run0", unbroken(2))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_to_the_launcher_loses_no_finished_step(recipe, out, tmp_path, number):
    launcher = launch(tmp_path / "log", ["--nproc_per_node", 2], recipe, out, *ENDLESS)
    wait_for_steps(out)
    workers = psutil.Process(launcher.process.pid).children()
    launcher.process.send_signal(number)
    launcher.wait()
    wait_until(lambda: not any(w.is_running() and w.status() != "zombie" for w in workers))
    assert launcher.output().count("The same command resumes the run") == 2
    assert (
        runs.history(out)[-1]["step"]
        <= runs.saved_steps(out)[-1]
        <= runs.history(out)[-1]["step"] + 1
    )


@pytest.mark.slow
def test_killing_one_rank_ends_the_job_and_the_rerun_is_exact(recipe, out, tmp_path):
    longer = ("train.stop=40 steps", "train.log_every=1 step")
    launcher = launch(tmp_path / "log", ["--nproc_per_node", 2], recipe, out, *longer)
    wait_for_steps(out)
    psutil.Process(launcher.process.pid).children()[-1].kill()
    assert launcher.wait().code != 0
    for run in (out, tmp_path / "unbroken"):
        on_ranks(2, command, *runs.train_arguments(recipe, run, *longer))[0].expect(0)
    runs.assert_same_run(out, tmp_path / "unbroken")


def test_doctor_checks_an_all_reduce_and_the_cores_are_divided(tmp_path):
    env = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    pair = Launcher(tmp_path / "two", ["--nproc_per_node", 2], COMMAND, "doctor", env=env)
    single = Launcher(tmp_path / "one", ["--nproc_per_node", 1], COMMAND, "doctor", env=env)
    output = pair.wait().expect(0).stderr
    assert output.count("ok over 2 ranks") == 2
    threads, cores = map(int, re.search(r"(\d+) of (\d+) cores", output).groups())
    assert threads == max(1, cores // 2)
    assert f"{cores} of {cores} cores" in single.wait().expect(0).stderr
