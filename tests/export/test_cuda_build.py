"""Paddle 3.3's CUDA build traces a linear layer as `linear_v2`, which no export may hold."""

import numpy as np
import paddle
import pytest
from paddle.nn.functional import common

from paddlespeech_ckpt import load_model
from paddlespeech_ckpt.export.onnx import export_to_onnx
from paddlespeech_ckpt.export.paddle_inference import export_for_inference
from paddlespeech_ckpt.inference.bundle import open_model
from tests.support.processes import ROOT

RUN = ROOT / "tests/formats/v1_runs/vocos"


class CudaBuild:
    """The module `paddle`, as `F.linear` sees it in the CUDA build."""

    def is_compiled_with_cuda(self):
        return True

    def __getattr__(self, name):
        return getattr(paddle, name)


def is_traced_as_linear_v2():
    spec = paddle.static.InputSpec([1, 2])
    traced = paddle.jit.to_static(paddle.nn.Linear(2, 2), [spec], full_graph=True)
    return "linear_v2" in str(traced.forward.main_program)


@pytest.fixture(autouse=True)
def _cuda_build(monkeypatch):
    monkeypatch.setattr(common, "paddle", CudaBuild())
    assert is_traced_as_linear_v2()
    yield
    assert is_traced_as_linear_v2(), "the export has left its flag set"


def test_an_onnx_export_gives_the_live_models_output(tmp_path):
    export_to_onnx(*open_model(RUN), tmp_path / "exported")
    log_mel = np.random.default_rng(0).normal(-4, 1, size=(1, 31, 8)).astype("float32")
    (exported,) = load_model(tmp_path / "exported").model({"log_mel": log_mel})
    live = load_model(RUN).model(paddle.to_tensor(log_mel))
    np.testing.assert_allclose(exported, live.numpy(), atol=1e-4)


def test_an_inference_export_has_no_operator_that_earlier_runtimes_lack(tmp_path):
    export_for_inference(*open_model(RUN), {}, tmp_path / "exported")
    program = (tmp_path / "exported/model.json").read_text()
    assert "linear_v2" not in program
    assert "matmul" in program
