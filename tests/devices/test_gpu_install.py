import dataclasses

import pytest

from paddlespeech_ckpt import InputError
from paddlespeech_ckpt.devices.cuda import Cuda
from paddlespeech_ckpt.devices.gpu_install import Build, check_build, has_kernels

LIBRARIES = ("cublas", "cudnn", "curand", "cufft")


@pytest.fixture
def build(tmp_path):
    """A build whose libraries, but for NCCL, were installed as wheels."""
    for name in LIBRARIES:
        (tmp_path / name / "lib").mkdir(parents=True)
        (tmp_path / name / "lib" / f"lib{name}.so.12").touch()
    return Build("3.3.1", "12.6", [75, 80, 86, 90], tmp_path)


@pytest.mark.parametrize(
    ("capability", "runs"), [(60, False), (61, True), (75, True), (89, True), (90, False)]
)
def test_kernels_serve_later_cards_of_the_same_generation_only(capability, runs):
    assert has_kernels([61, 70, 75, 80, 86], capability) == runs


def test_a_card_without_kernels_gets_the_install_command(build):
    check_build(build, "H100", 90, needs_nccl=False)
    with pytest.raises(InputError, match=r"(?s)no kernels for the RTX 5090 \(sm_120\).*/cu129/"):
        check_build(build, "RTX 5090", 120, needs_nccl=False)


def test_a_missing_library_is_named(build, monkeypatch):
    monkeypatch.setattr("ctypes.CDLL", _no_such_library)  # this machine may have CUDA's
    with pytest.raises(InputError, match=r"needs libnccl\.so for CUDA 12\.6"):
        check_build(build, "H100", 90, needs_nccl=True)
    with pytest.raises(InputError, match=r"needs libcublas\.so, libcudnn\.so.*LD_LIBRARY_PATH"):
        check_build(dataclasses.replace(build, pip_libraries=None), "H100", 90, needs_nccl=False)


def _no_such_library(path):
    raise OSError(path)


@pytest.mark.gpu_build
def test_the_cuda_11_wheel_is_refused_on_an_h100_and_has_the_fused_optimizer():
    with pytest.raises(InputError, match=r"(?s)2\.6\.2 has no kernels for the H100.*/cu126/"):
        check_build(Build.installed(), "H100", 90, needs_nccl=False)
    assert Cuda("gpu").has_fused_adam()
