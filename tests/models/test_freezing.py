"""Freezing some parameters leaves the gradients of the others as they were."""

import random

import numpy as np
import paddle
import pytest
from paddle import nn

from paddlespeech_ckpt.models.table import MODELS
from paddlespeech_ckpt.modules.layers import LayerNorm
from paddlespeech_ckpt.tasks.base import named_losses
from paddlespeech_ckpt.training.step.batch_norm import batch_norms
from paddlespeech_ckpt.training.step.freezing import freeze
from tests.support import fitting


def shake(network):
    """New weights that are all ones or all zeros would hide a kernel that forgets them."""
    for parameter in network.parameters():
        if not parameter.stop_gradient:
            parameter.set_value(parameter + 0.05 * paddle.randn(parameter.shape))


def assert_freezing_changes_no_gradient(network, loss, frozen):
    def gradients(parameters):
        for parameter in network.parameters():
            parameter.clear_gradient(False)
        paddle.seed(0)
        random.seed(0)
        loss().backward()
        return {p.name: p.grad.numpy() for p in parameters if p.grad is not None}

    shake(network)
    expected = gradients(network.parameters())
    trained = freeze(network, frozen)
    found = gradients(trained)
    assert found
    assert found.keys() == expected.keys() - {parameter.name for parameter in frozen}
    largest = max(abs(gradient).max() for gradient in expected.values())
    for name, gradient in found.items():
        np.testing.assert_allclose(
            gradient, expected[name], rtol=1e-3, atol=1e-6 * largest, err_msg=name
        )


@pytest.mark.parametrize("name", MODELS)
def test_in_every_model(name, tmp_path):
    task, batch = fitting.prepare(tmp_path, fitting.recipe_of(name, tmp_path))
    paddle.seed(0)
    network, rng = task.build_model(), np.random.default_rng(0)
    # A frozen BatchNorm is meant to compute something else.
    kept = {p.name for norm in batch_norms([network]) for p in norm.parameters()}
    frozen = [p for p in network.parameters() if p.name not in kept and rng.random() < 0.5]
    assert_freezing_changes_no_gradient(
        network, lambda: named_losses(task.loss(network, batch | {"step": 1}))["loss"], frozen
    )


@pytest.mark.parametrize("is_training", [True, False])
@pytest.mark.parametrize("rows", [2, 1000])  # Many rows go to another kernel.
@pytest.mark.parametrize(
    "build",
    [LayerNorm, nn.LayerNorm, lambda width: nn.GroupNorm(2, width, data_format="NCHW")],
    ids=["our LayerNorm", "Paddle's LayerNorm", "GroupNorm"],
)
def test_through_a_frozen_norm(build, rows, is_training):
    paddle.seed(0)
    network = nn.Sequential(nn.Linear(4, 16), build(16))
    network.train() if is_training else network.eval()
    x, weights = paddle.randn([rows, 4]), paddle.randn([rows, 16])
    assert_freezing_changes_no_gradient(
        network, lambda: (network(x) * weights).sum(), network[1].parameters()
    )
