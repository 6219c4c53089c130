"""The guide's Kubernetes Job, in Linux namespaces. Run these with `pytest -m cluster`, as root."""

from contextlib import closing

import pytest

from tests.support import runs
from tests.support.kubernetes import Job
from tests.support.processes import command, on_ranks
from tests.support.slurm import Cluster, logged_step

pytestmark = pytest.mark.cluster


@pytest.fixture
def create(recipe, out, tmp_path):
    def create(*overrides, **keywords):
        arguments = runs.train_arguments(recipe, out, *overrides)[1:]
        return Job(cluster, tmp_path, arguments, **keywords)

    with closing(Cluster()) as cluster:
        yield create


def test_a_job_that_loses_its_second_pod_equals_an_unbroken_run(create, recipe, out, tmp_path):
    longer = ("train.stop=150 steps", "train.log_every=1 step", "checkpoint.every=20 steps")
    job = create(*longer)
    job.wait_until(lambda: logged_step(out) >= 30)
    first, second = job.pods.values()
    second.lose_node()
    job.expect("Complete")
    assert job.failed == [second, first]
    for master in (first, job.pods[0]):
        assert f"Meeting the other pods at {master.address}." in job.pods[1].output()

    unbroken = tmp_path / "unbroken"
    for ended in on_ranks(2, command, *runs.train_arguments(recipe, unbroken, *longer)):
        ended.expect(0)
    runs.assert_same_run(out, unbroken)


def test_an_evicted_pod_makes_all_save_and_go_on(create, out):
    endless = ("train.stop=1000000 steps", "checkpoint.every=1000000 steps")
    job = create(*endless, "train.log_every=1 step")
    job.wait_until(lambda: logged_step(out) >= 3)
    pods = list(job.pods.values())
    pods[1].evict()
    job.wait_until(lambda: all(pod in job.failed for pod in pods))
    last = logged_step(out)
    assert runs.saved_steps(out)[-1] >= last
    job.wait_until(lambda: logged_step(out) > last)


@pytest.mark.parametrize(("present", "missing"), [(0, 1), (1, 0)])
def test_a_pod_that_never_comes_does_not_leave_the_other_waiting(create, present, missing):
    job = create(env={"LAUNCHER_WAIT_SECONDS": "8"}, pending=[missing], backoffLimit=0)
    job.expect("Failed")
    message = f"error: pod {present} has not met the other pods at train-0.train:29500"
    assert message in job.pods[present].output()


def test_a_launcher_that_cannot_start_fails_its_pod(create, tmp_path):
    (tmp_path / "paddle.py").write_text("raise ImportError('a broken installation')")
    job = create(backoffLimit=0)
    job.expect("Failed")
    assert "a broken installation" in job.pods[0].output()
    assert "has not met" not in job.pods[0].output()
