import platform
import random
import resource

import numpy as np
import paddle
import pytest

from paddlespeech_ckpt import rank_zero_only
from paddlespeech_ckpt.devices import device, randomness
from paddlespeech_ckpt.devices.staging import Staging
from paddlespeech_ckpt.devices.weights import weights_of
from paddlespeech_ckpt.distributed import ranks
from paddlespeech_ckpt.process.environment import cpu_settings, rank
from tests.support.processes import Process, on_ranks

AMD = "vendor_id : AuthenticAMD\nflags : sse avx2 fma"
AVX512 = "avx512f avx512cd avx512bw avx512dq avx512vl"


@pytest.mark.parametrize(
    ("environ", "cpu", "expected"),
    [
        ({}, AMD, {"OMP_NUM_THREADS": "8", "MKL_DEBUG_CPU_TYPE": "5"}),
        ({}, f"{AMD} {AVX512}", {"OMP_NUM_THREADS": "8", "MKL_DEBUG_CPU_TYPE": "7"}),
        ({}, f"{AMD} avx512f", {"OMP_NUM_THREADS": "8", "MKL_DEBUG_CPU_TYPE": "5"}),
        ({"PADDLE_LOCAL_SIZE": "3"}, "GenuineIntel avx2 fma", {"OMP_NUM_THREADS": "2"}),
        ({"PADDLE_LOCAL_SIZE": "16"}, "AuthenticAMD sse avx", {"OMP_NUM_THREADS": "1"}),
        (
            {"OMP_NUM_THREADS": "3", "MKL_DEBUG_CPU_TYPE": "0"},
            AMD,
            {"OMP_NUM_THREADS": "3", "MKL_DEBUG_CPU_TYPE": "0"},
        ),
        ({"MKL_NUM_THREADS": "5"}, "", {"OMP_NUM_THREADS": "5"}),
    ],
)
def test_cores_are_shared_and_the_users_settings_win(environ, cpu, expected):
    assert cpu_settings(environ, cpu, cores=8) == expected


def fill_memory_twice():
    def page_faults_after_filling(megabytes):
        blocks = [bytearray(1 << 20) for _ in range(megabytes)]
        blocks.clear()
        return resource.getrusage(resource.RUSAGE_SELF).ru_minflt

    first, second = (page_faults_after_filling(256) for _ in range(2))
    assert (second - first) * resource.getpagesize() < 16 << 20


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="tunes glibc's allocator")
def test_freed_memory_is_kept_for_the_next_step():
    # In pytest's process, the result would depend on what earlier tests have left on the heap.
    Process(fill_memory_twice).wait().expect(0)


def test_the_generators_come_back():
    def draw():
        return random.random(), np.random.randn(), paddle.rand([2]).tolist()

    draw()
    if not randomness.paddle_state_is_complete():
        randomness.advance_paddle_seed()
    state = randomness.capture()
    expected = draw()
    randomness.restore(state)
    assert draw() == expected != draw()


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "int64", "bool"])
def test_staging_copies_into_the_same_buffers(dtype):
    staging = Staging()
    tensor = (paddle.randn([1500, 1000]) * 9).astype(dtype)
    values = {"large": tensor, "scalar": paddle.ones([]), "view": paddle.randn([3, 4]).T}
    first = staging.copy(values)
    expected = {name: value.numpy() for name, value in values.items()}
    tensor.set_value(paddle.zeros_like(tensor))
    for name, array in expected.items():
        np.testing.assert_array_equal(first[name], array, strict=True)
    assert staging.copy(values)["large"] is first["large"]
    assert not first["large"].any()


def test_memory_is_asked_of_the_active_device_whatever_the_build():
    figures = device.current().peak_memory()
    assert list(figures) == ["max_mem_resident"]
    assert 50 < figures["max_mem_resident"] < 50_000


def talk():
    ranks._CHUNK_BYTES = 1000
    large = np.arange(2000.0)
    assert ranks.gather("x" * rank()) == ["", "x"]
    assert ranks.highest([rank(), -rank()]) == [1, 0]
    assert (ranks.anywhere(rank() == 1), ranks.as_on_rank_zero(rank() == 1)) == (True, False)
    np.testing.assert_array_equal(ranks.from_rank_zero(lambda: {"a": large + rank()})["a"], large)
    assert rank_zero_only(lambda: 7)() == [7, None][rank()]
    nested = paddle.nn.LayerDict({"g": paddle.DataParallel(paddle.nn.Linear(1, 1))})
    assert list(weights_of(nested)) == ["g.weight", "g.bias"]


def test_ranks_agree():
    for ended in on_ranks(2, talk):
        ended.expect(0)
