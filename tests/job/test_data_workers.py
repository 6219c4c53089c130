"""Worker processes make whole batches, and the run stays the same."""

import pickle
import signal
import sys

import numpy as np
import psutil
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from paddlespeech_ckpt.audio.mel import Mel
from paddlespeech_ckpt.checkpoint.run_folder import RunFolder
from paddlespeech_ckpt.data.batching import examples
from paddlespeech_ckpt.data.cache import filling
from paddlespeech_ckpt.data.workers import in_processes
from paddlespeech_ckpt.devices.cpu import Cpu
from paddlespeech_ckpt.errors import RunError
from paddlespeech_ckpt.job.resume.plan import ResumePlan
from paddlespeech_ckpt.job.setup import set_up
from paddlespeech_ckpt.recipe.loading import load_recipe
from tests.support import runs
from tests.support.faults import Signal, at_step
from tests.support.processes import Process, has_ended, wait_until

PERIODS = [(0, [np.array([[0, 0], [5, 0]]), np.array([[7, 0]])]), (1, [np.array([[0, 0]])])]
OWN_TASK = """\
import os
from pathlib import Path

import paddle
from paddlespeech_ckpt import AsrTask, Section


class Noting(AsrTask):
    class Extra(Section):
        bad: str = ""
        notes: str = ""

    extra_sections = {"extra": Extra}

    def example(self, utterance, features, rng):
        if utterance.id == self.recipe.extra.bad:
            raise KeyError("bad")
        if self.recipe.extra.notes:
            devices = os.environ.get("CUDA_VISIBLE_DEVICES")
            Path(self.recipe.extra.notes, f"{os.getpid()}.pid").write_text(repr(devices))
        return super().example(utterance, features, rng)
"""


@pytest.fixture
def copies(monkeypatch):
    """Stands in for the processes, each of which would have to import Paddle. Lists the results."""
    results = []

    def in_processes(function, items, count):
        function = pickle.loads(pickle.dumps(function))
        for item in items:
            results.append(function(pickle.loads(pickle.dumps(item))))
            yield results[-1]

    monkeypatch.setattr(examples, "in_processes", in_processes)
    return results


@pytest.fixture(scope="module")
def own_recipe(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    (folder / "noting_task.py").write_text(OWN_TASK)
    return runs.write_recipe(folder, runs.TINY + "task: noting_task:Noting\n")


def training_examples(recipe, out, *overrides):
    plan = ResumePlan(load_recipe(str(recipe), overrides), RunFolder(out))
    return set_up(plan).examples["train"]


def assert_same_batches(train):
    alone = examples.Examples(train.task, train.features)
    found, expected = (list(each.training_batches(PERIODS)) for each in (train, alone))
    np.testing.assert_equal(found, expected)
    assert len(found) == 3


@pytest.mark.slow
@pytest.mark.parametrize("name", runs.TINY_BY_TASK)
def test_a_copy_of_any_task_makes_the_same_batches(name, tmp_path, out, copies, monkeypatch):
    recipe = runs.write_recipe(tmp_path, runs.TINY_BY_TASK[name])
    train = training_examples(recipe, out, "data.workers=2")
    monkeypatch.setattr(train.features, "workers", lambda: 0)
    assert_same_batches(train)
    assert [type(result) for result in copies] == [tuple] * 3


def log_mel_in_a_process_with_two_threads(recipe, out):
    mel = Mel(22050, 1024, 256, 80)
    samples = np.random.default_rng(0).normal(size=50_000).astype(np.float32)
    threadpool_limits(2, "blas")
    training_examples(recipe, out)
    (from_worker,) = in_processes(mel, [samples], 1)
    np.testing.assert_array_equal(mel(samples), from_worker)
    assert {one["num_threads"] for one in threadpool_info() if "numpy" in one["filepath"]} == {1}


def test_the_training_process_rounds_as_a_worker_does(recipe, out):
    Process(log_mel_in_a_process_with_two_threads, recipe, out).wait().expect(0)


def test_the_training_process_repairs_the_cache(recipe, tmp_path, out, copies, caplog):
    train = training_examples(recipe, out, "data.workers=2", f"data.cache={tmp_path}")
    expected = list(train.training_batches(PERIODS))
    for shard in tmp_path.glob("arrays/*/*.safetensors"):
        shard.write_bytes(bytes(shard.stat().st_size))
    np.testing.assert_equal(list(train.training_batches(PERIODS)), expected)
    assert [type(result) for result in copies] == [tuple] * 3 + [list] * 3
    assert "damaged cache file" in caplog.text


def test_unless_asked_workers_make_only_a_built_in_tasks_batches_for_an_accelerator(
    recipe, own_recipe, out, monkeypatch
):
    monkeypatch.setattr(filling, "_WORTH_A_POOL", 20)  # The cache is still filled without a pool.
    monkeypatch.setattr("paddlespeech_ckpt.data.features.cores", lambda: 64)
    assert not training_examples(recipe, out).may_be_late
    monkeypatch.setattr(Cpu, "is_accelerator", True)
    assert training_examples(recipe, out).may_be_late
    assert not training_examples(recipe, out, "data.workers=1").may_be_late
    assert not training_examples(own_recipe, out).may_be_late


def test_an_error_names_the_utterance_and_the_users_line(own_recipe, out, copies):
    train = training_examples(own_recipe, out, "data.workers=2", "extra.bad=train_007")
    with pytest.raises(RunError, match=r"'train_007' .* KeyError: 'bad'. That was in") as caught:
        list(train.training_batches(PERIODS))
    assert str(caught.value).endswith('in example:\n    raise KeyError("bad")')


def stop_the_workers():
    for worker in psutil.Process().children():
        worker.suspend()


def signal_once_the_step_waits():
    """No step can begin now, so only the loader's own wait can notice the signal."""
    from paddlespeech_ckpt.training.extensions.graceful_stop import GracefulStop

    agreed_request = GracefulStop.agreed_request

    def signalled(self):
        if sys._getframe(1).f_code.co_name == "next_step":
            Signal(signal.SIGTERM)()
        return agreed_request(self)

    GracefulStop.agreed_request = signalled


def test_stuck_workers_of_an_own_task_end_in_a_checkpoint_and_change_nothing(
    own_recipe, unbroken, tmp_path, out
):
    faults = [at_step(2, stop_the_workers), at_step(2, signal_once_the_step_waits)]
    notes = f"extra.notes={tmp_path}"
    runs.train(own_recipe, out, notes, "data.workers=2", faults=faults).expect(75)
    assert runs.saved_steps(out)[-1] < 12
    devices = {int(file.stem): file.read_text() for file in tmp_path.glob("*.pid")}
    assert "''" in devices.values(), "a worker has made examples, and has seen no GPU"
    wait_until(lambda: all(map(has_ended, devices)))
    runs.train(own_recipe, out, notes, "data.workers=1").expect(0)
    runs.assert_same_tensors(out / "model", unbroken() / "model")
