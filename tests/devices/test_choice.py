"""Which device a name means, and what each kind of device does for a run."""

import json
import re
from unittest import mock

import paddle
import pytest

from paddlespeech_ckpt.devices import device, gpu_install, randomness
from paddlespeech_ckpt.devices.cuda import Cuda
from paddlespeech_ckpt.errors import InputError
from tests.support import runs, simulated
from tests.support.device import environment
from tests.support.processes import cli

BRIEF = "train.stop=2 steps"


@pytest.mark.parametrize("name", ["gpu:99", "npu", "tpu", "gpu:first", "cpu:0"])
def test_a_device_that_is_not_there_is_refused(name):
    with pytest.raises(InputError, match=f"device '{name}' is not there: Paddle has the CPU"):
        device.resolve(name)


@pytest.mark.parametrize("is_rocm", [False, True])
def test_only_a_gpu_of_nvidias_is_asked_for_its_libraries(is_rocm):
    with (
        mock.patch.object(paddle, "is_compiled_with_rocm", return_value=is_rocm),
        mock.patch.object(gpu_install, "check_gpu") as check,
    ):
        Cuda("gpu", 1).prepare()
    assert check.called != is_rocm


@pytest.mark.skipif(paddle.__version__ < "3.3", reason="Paddle 2 has no such kernels")
def test_cudas_strided_kernels_are_off_unless_the_user_says_otherwise(monkeypatch):
    flag = "FLAGS_use_stride_compute_kernel"
    monkeypatch.setattr(gpu_install, "check_gpu", lambda *arguments, **keywords: None)
    for is_set_by_user in (False, True):
        paddle.set_flags({flag: True})
        if is_set_by_user:
            monkeypatch.setenv(flag, "1")
        Cuda("gpu").prepare()
        assert paddle.get_flags(flag)[flag] == is_set_by_user


def names_mean_devices():
    found = [str(device.resolve(name)) for name in ("auto", "npu", "npu:3", "cpu")]
    assert found == ["npu:0", "npu:0", "npu:3", "cpu"]
    with pytest.raises(InputError, match=r"the CPU and 4 npu device.*Choose auto, npu or cpu"):
        device.resolve("npu:4")


def memory_is_that_of_the_active_device():
    device.activate("npu:2")
    paddle.ones([50 << 18])
    figures = device.current().peak_memory()
    assert 50 <= figures["max_mem_allocated"] <= figures["max_mem_reserved"] < 52
    assert device.resolve("npu:1").peak_memory()["max_mem_allocated"] == 0


def its_generator_comes_back():
    state = randomness.capture()
    expected = paddle.rand([2]).tolist()
    randomness.restore(state)
    assert paddle.rand([2]).tolist() == expected != paddle.rand([2]).tolist()


@pytest.mark.simulated
@pytest.mark.parametrize(
    "check", [names_mean_devices, memory_is_that_of_the_active_device, its_generator_comes_back]
)
def test_a_plug_in(check):
    simulated.call(check)


@pytest.mark.simulated
def test_a_run_takes_the_plug_in_and_logs_its_memory_and_kernels(recipe, out):
    arguments = runs.train_arguments(recipe, out, "train.device=auto", "train.stop=4 steps")
    profile = "--profiler-options=batch_range=[1,3];timer_only=false;exit_on_finished=false"
    stderr = cli(*arguments, profile, env=environment()).expect(0).stderr
    assert "parameters on npu:0: 1 rank(s)" in stderr
    assert re.search(r"sequences/sec, max_mem_reserved: \d+ MB, max_mem_allocated: \d+ MB", stderr)
    assert runs.curve(out / "visualdl", "memory/max_mem_allocated")[-1].value > 0
    (trace,) = out.glob("profile/*.json")
    events = json.loads(trace.read_bytes())["traceEvents"]
    kernels = {event["name"].partition("[")[0] for event in events if event.get("cat") == "Kernel"}
    assert {"warpctc", "fused_adam"} <= kernels


@pytest.mark.simulated
def test_two_ranks_may_stay_on_the_cpu_beside_a_plug_in(recipe, unbroken, out):
    simulated.expect(simulated.train(recipe, out, "train.device=cpu", ranks=2))
    runs.assert_same_run(out, unbroken(2))


@pytest.mark.simulated
def test_a_precision_that_paddle_denies_a_device_is_reported(recipe, out):
    ended = simulated.train(recipe, out, BRIEF, "train.precision=bf16", name="other")
    assert "train.precision is bf16, but other:0 computes in fp32" in simulated.expect(ended).stderr
