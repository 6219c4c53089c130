"""A real Slurm cluster, started by slurm_cluster.sh, and jobs of recipes/train.sbatch."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from .processes import ROOT

PATIENCE = 600  # A whole training may share the cores with other tests.
ENDED = {"COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "NODE_FAIL", "PREEMPTED"}


def logged_step(out):
    """The latest step in metrics.jsonl, whose last line may be only partly written."""
    path = out / "metrics.jsonl"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return json.loads(lines[-1])["step"] if lines else 0


class Cluster:
    def __init__(self):
        # The cluster ends when `cat` sees the end of its input, even if pytest is killed.
        self._process = subprocess.Popen(
            [ROOT / "tests/support/slurm_cluster.sh", "sh", "-c", 'echo "$SLURM_CONF"; cat'],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        configuration = self._process.stdout.readline().strip()
        assert configuration, "the cluster did not start"
        (self._init,) = psutil.Process(self._process.pid).children()
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        self._environment = os.environ | {"SLURM_CONF": configuration, "PATH": path}

    def close(self):
        self._process.communicate()

    def on_login_host(self, *words):
        """The command line that runs `words` inside the cluster."""
        namespaces = ["--mount", "--net", "--uts", "--pid"]
        return ["nsenter", f"--target={self._init.pid}", *namespaces, *map(str, words)]

    def run(self, *words, env=None):
        line, environment = self.on_login_host(*words), self._environment | (env or {})
        done = subprocess.run(line, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, f"{words}: {done.stderr}"
        return done.stdout.strip()

    def kill_tasks_on(self, node):
        """Send SIGKILL to every process that srun has started on a node."""
        tasks = []
        for process in self._init.children(recursive=True):
            with suppress(psutil.Error):
                environment = process.environ()
                if environment.get("SLURMD_NODENAME") == node and "SLURM_STEP_ID" in environment:
                    tasks.append(process)
        assert tasks
        for process in tasks:
            with suppress(psutil.NoSuchProcess):
                process.kill()


class Job:
    """The shipped script as a user of CPU nodes submits it: without its lines that ask for GPUs."""

    def __init__(self, cluster, folder, arguments, options=(), env=None):
        self._cluster = cluster
        script = (ROOT / "recipes/train.sbatch").read_text()
        (folder / "train.sbatch").write_text(re.sub(r"(?m)^#SBATCH --gpus.*\n", "", script))
        words = ["sbatch", "--parsable", f"--chdir={folder}", *options, folder / "train.sbatch"]
        self.id = cluster.run(*words, *arguments, env=env)
        self._output = folder / f"slurm-{self.id}.out"

    def output(self):
        return self._output.read_text(errors="replace") if self._output.exists() else ""

    def field(self, name):
        description = self._cluster.run("scontrol", "show", "job", self.id)
        return re.search(rf"\s{name}=(\S*)", description)[1]

    def update(self, setting):
        self._cluster.run("scontrol", "update", f"JobId={self.id}", setting)

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while True:
            has_ended = self.field("JobState") in ENDED
            if condition():
                return
            assert not has_ended, f"the job has ended\n{self.output()[-6000:]}"
            assert time.monotonic() < deadline, f"waited in vain\n{self.output()[-6000:]}"
            time.sleep(0.25)

    def wait_for_requeue(self, count):
        self.wait_until(
            lambda: self.field("Restarts") == str(count) and self.field("JobState") != "COMPLETING"
        )

    def expect(self, state, requeues):
        self.wait_until(lambda: self.field("JobState") in ENDED)
        ended = self.field("JobState"), int(self.field("Restarts"))
        assert ended == (state, requeues), self.output()[-6000:]
