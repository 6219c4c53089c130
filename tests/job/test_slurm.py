"""recipes/train.sbatch on a real Slurm cluster. Run these with `pytest -m cluster`, as root."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.support import runs
from tests.support.processes import ROOT, command, on_ranks
from tests.support.slurm import Cluster, Job, logged_step

pytestmark = pytest.mark.cluster

# With no periodic checkpoint, any checkpoint was saved because the job was told to stop.
ENDLESS = ("train.stop=1000000 steps", "train.log_every=1 step", "checkpoint.every=1000000 steps")


@pytest.fixture
def cluster():
    cluster = Cluster()
    yield cluster
    cluster.close()


@pytest.fixture
def submit(cluster, recipe, out, tmp_path):
    def submit(*overrides, **keywords):
        arguments = runs.train_arguments(recipe, out, *overrides)[1:]
        return Job(cluster, tmp_path, arguments, **keywords)

    return submit


def wait_for_more_steps(job, out, count=3):
    goal = logged_step(out) + count
    job.wait_until(lambda: logged_step(out) >= goal)


def assert_no_step_was_lost(out):
    assert runs.saved_steps(out)[-1] >= logged_step(out) > 0


def test_a_cancelled_job_saves_and_stays_cancelled(cluster, submit, out):
    job = submit(*ENDLESS)
    wait_for_more_steps(job, out)
    cluster.run("scancel", job.id)
    job.expect("CANCELLED", requeues=0)
    assert_no_step_was_lost(out)


def test_a_wrong_key_fails_once(submit):
    job = submit("train.stpo=3 steps")
    job.expect("FAILED", requeues=0)
    assert job.field("ExitCode") == "2:0"
    assert "Did you mean 'stop'?" in job.output()


def test_an_error_in_training_fails_once(submit, out):
    out.write_text("A file is in the way of the run's folder.")
    job = submit()
    job.expect("FAILED", requeues=0)
    assert "the job is not requeued" in job.output()


def test_a_launcher_that_cannot_start_fails_once(submit, tmp_path):
    (tmp_path / "paddle.py").write_text("raise ImportError('a broken installation')")
    submit(env={"PYTHONPATH": str(tmp_path)}).expect("FAILED", requeues=0)


def test_a_node_that_dies_during_start_up_does_not_leave_the_other_waiting(cluster, submit):
    job = submit(env={"PEER_WAIT_SECONDS": "2"})
    job.wait_until(lambda: "LAUNCH" in job.output())
    cluster.kill_tasks_on("node2")
    job.wait_for_requeue(1)


def test_a_launcher_that_never_comes_does_not_leave_the_other_waiting(submit, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, signal, sys\n"
        "if os.environ['SLURMD_NODENAME'] == 'node2' and '--master' in sys.argv:\n"
        "    signal.pause()\n"
    )
    limits = {"LAUNCHER_WAIT_SECONDS": "10", "MAX_REQUEUES": "1"}
    job = submit(env={"PYTHONPATH": f"{tmp_path}:{ROOT}", **limits})
    job.wait_for_requeue(1)
    assert "node1 has not met the other nodes at 10.213.0.1:" in job.output()


def test_a_node_that_goes_down_requeues_the_job_once(cluster, submit, out):
    job = submit(*ENDLESS)
    wait_for_more_steps(job, out)
    cluster.run("scontrol", "update", "NodeName=node2", "State=DOWN", "Reason=test")
    job.wait_for_requeue(1)
    assert job.field("JobState") in ("PENDING", "RUNNING")


def test_a_node_that_is_cut_off_from_the_network_is_named(cluster, submit, out):
    job = submit(*ENDLESS)
    wait_for_more_steps(job, out)
    cluster.run("ip", "link", "set", "port2", "down")
    job.wait_until(lambda: "error: rank 1 on node2 (10.213.0.2) ended or cannot" in job.output())
    cluster.run("ip", "link", "set", "port2", "up")
    job.wait_for_requeue(1)


def test_the_time_limits_warning_saves_and_requeues_a_bounded_number_of_times(cluster, submit, out):
    job = submit(*ENDLESS, env={"MAX_REQUEUES": "1"})
    wait_for_more_steps(job, out)
    job.update("TimeLimit=2")  # Less than two minutes are now left, so Slurm sends the warning.
    job.wait_for_requeue(1)
    job.update("TimeLimit=60")
    assert_no_step_was_lost(out)

    wait_for_more_steps(job, out)
    cluster.run("scancel", "--batch", "--signal=USR1", job.id)
    job.expect("FAILED", requeues=1)
    assert job.field("ExitCode") == "75:0"
    assert_no_step_was_lost(out)


@pytest.mark.parametrize("partition", ["normal", "grace"])
def test_a_preempted_job_saves_and_is_requeued_once(cluster, submit, out, partition):
    job = submit(*ENDLESS, options=[f"--partition={partition}"])
    wait_for_more_steps(job, out)
    urgent = ["--partition=urgent", "--nodes=3", "--exclusive", "--output=/dev/null"]
    cluster.run("sbatch", *urgent, "--wrap=sleep 1000")
    job.wait_for_requeue(1)
    assert (job.field("JobState"), job.field("Restarts")) == ("PENDING", "1")
    assert_no_step_was_lost(out)


def test_a_job_that_loses_its_first_node_ends_on_others(cluster, submit, recipe, out, tmp_path):
    longer = ("train.stop=150 steps", "train.log_every=1 step", "checkpoint.every=20 steps")
    job = submit(*longer)
    wait_for_more_steps(job, out, 30)
    assert job.field("NodeList") == "node[1-2]"
    cluster.run("scontrol", "update", "NodeName=node1", "State=DRAIN", "Reason=test")
    cluster.kill_tasks_on("node1")
    job.expect("COMPLETED", requeues=1)
    assert job.field("NodeList") == "node[2-3]"
    assert "error: rank 0 on node1 (10.213.0.1) ended" in job.output()
    assert "Traceback" not in job.output()

    unbroken = tmp_path / "unbroken"
    for ended in on_ranks(2, command, *runs.train_arguments(recipe, unbroken, *longer)):
        ended.expect(0)
    runs.assert_same_run(out, unbroken)


PROXY = """
import http.server

class Proxy(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        print(self.path, flush=True)
        raise SystemExit

server = http.server.HTTPServer(("", 3128), Proxy)
print("ready", flush=True)
server.serve_forever()
"""


def test_an_alert_goes_through_the_proxy_and_the_launchers_do_not(cluster, submit):
    line = cluster.on_login_host(sys.executable, "-c", PROXY)
    proxy = subprocess.Popen(line, stdout=subprocess.PIPE, text=True)
    assert proxy.stdout.readline() == "ready\n"
    webhook = "http://login:9/alerts"  # Nothing listens there: only the proxy can answer.
    job = submit(env={"http_proxy": "http://login:3128", "PADDLESPEECH_CKPT_WEBHOOK": webhook})
    job.expect("COMPLETED", requeues=0)
    assert proxy.communicate(timeout=10)[0].split() == [webhook]


S3_SERVER = """
import json
from tests.support import s3

s3.HOST = "10.213.0.254"  # the login host, in the cluster's own network
server = s3.S3Server()
print(json.dumps([server.new_bucket(), server.environment]), flush=True)
input()
"""


@pytest.fixture
def bucket(cluster):
    """A bucket's URL, and the variables that lead the nodes to its server."""
    line = cluster.on_login_host(sys.executable, "-c", S3_SERVER)
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        yield json.loads(server.stdout.readline())
        server.communicate("\n")


@pytest.mark.full_size
@pytest.mark.corpus
def test_fsdd_loses_a_node_and_its_disks_and_equals_an_unbroken_run(cluster, bucket, tmp_path):
    url, variables = bucket
    disk, out = tmp_path / "disk", tmp_path / "disk/run"

    def submit(run, *options):
        arguments = ["fsdd/asr", "--corpus", runs.SHARED_DATA / "fsdd", "--out", run, *options]
        env = variables | {"PADDLESPEECH_CKPT_CACHE": str(disk / "cache")}
        return Job(cluster, tmp_path, arguments, env=env)

    job = submit(out, f"--set=checkpoint.mirror={url}/fsdd")
    wait_for_more_steps(job, out, 50)
    cluster.run("scancel", "--batch", "--signal=USR1", job.id)
    job.wait_for_requeue(1)
    wait_for_more_steps(job, out, 50)
    cluster.run("scontrol", "update", "PartitionName=normal", "State=DOWN")  # No job starts.
    cluster.kill_tasks_on("node2")
    job.wait_for_requeue(2)
    shutil.rmtree(disk)
    cluster.run("scontrol", "update", "PartitionName=normal", "State=UP")
    job.expect("COMPLETED", requeues=2)
    assert "error: rank 1 on node2" in job.output()
    assert f"Restoring the run from {url}/fsdd" in job.output()
    wer = json.loads((out / "results.json").read_text())["test"]["wer"]
    print(f"test WER: {wer:.2%}")
    assert wer <= 0.03

    submit(tmp_path / "unbroken").expect("COMPLETED", requeues=0)
    runs.assert_same_run(out, tmp_path / "unbroken")
