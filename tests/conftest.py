import os
import shutil
import tempfile

import pytest
from hypothesis import HealthCheck, settings

from paddlespeech_ckpt.process.environment import import_paddle
from tests.support import runs
from tests.support.device import what_is_missing
from tests.support.processes import ROOT, command, on_ranks

_CACHE = tempfile.TemporaryDirectory()
os.environ.update(OMP_NUM_THREADS="1", PADDLESPEECH_CKPT_CACHE=_CACHE.name, PYTHONPATH=str(ROOT))
_DATA_HOME = tempfile.TemporaryDirectory()  # where `train` records a task as trusted
os.environ.update(XDG_DATA_HOME=_DATA_HOME.name)
# Without these, onnxruntime reports to its vendor, and S3 clients look for a cloud's credentials.
os.environ.update(ORT_DISABLE_TELEMETRY="1", AWS_EC2_METADATA_DISABLED="true")
os.environ.pop("PADDLESPEECH_CKPT_WEBHOOK", None)
import_paddle()

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_unconfigure():
    _CACHE.cleanup()
    _DATA_HOME.cleanup()


def pytest_runtest_setup(item):
    from paddlespeech_ckpt.devices import device

    if item.get_closest_marker("gpu") and "gpu" not in device.accelerators():
        pytest.skip("no CUDA device")
    if item.get_closest_marker("simulated") and what_is_missing():
        pytest.skip(f"the simulated device needs {what_is_missing()}")
    if item.get_closest_marker("corpus") and not runs.SHARED_DATA.is_dir():
        pytest.skip("SPEECH_CORPORA names no folder")
    device.activate("gpu" if item.get_closest_marker("gpu") else "cpu")


@pytest.fixture(autouse=True)
def _messages_reach_caplog(caplog):
    caplog.set_level("INFO", "paddlespeech_ckpt")


@pytest.fixture(scope="session")
def recipe(tmp_path_factory):
    return runs.write_recipe(tmp_path_factory.mktemp("recipe"))


@pytest.fixture(scope="session")
def unbroken(recipe, tmp_path_factory):
    """The tiny recipe's finished run on a number of ranks. Tests must not change it."""
    finished = {}

    def get(ranks=1):
        if ranks not in finished:
            out = tmp_path_factory.mktemp("unbroken") / "run"
            for ended in on_ranks(ranks, command, *runs.train_arguments(recipe, out)):
                ended.expect(0)
            finished[ranks] = out
        return finished[ranks]

    return get


@pytest.fixture
def finished(unbroken, tmp_path):
    """A copy of the finished run, free to be changed."""
    return shutil.copytree(unbroken(), tmp_path / "finished")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run"


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A tiny recipe of `runs.TINY_BY_TASK` and its finished run. Tests must not change them."""
    done = {}

    def get(name):
        if name not in done:
            recipe = runs.write_recipe(tmp_path_factory.mktemp(name), runs.TINY_BY_TASK[name])
            runs.train(recipe, recipe.parent / "run").expect(0)
            done[name] = recipe, recipe.parent / "run"
        return done[name]

    return get
