"""Muon against its definition by singular values, and in a run."""

import numpy as np
import paddle
import pytest

from paddlespeech_ckpt.training.optimizers import muon
from paddlespeech_ckpt.training.optimizers.settings import AdamW, Muon
from paddlespeech_ckpt.training.optimizers.state import mark_as_table, set_rate_factor
from tests.support import runs
from tests.support.faults import KILL, at_step, finish_the_save

RATE, DECAY, STEPS = 0.05, 0.1, 3
MATRICES = [(6, 10), (10, 6), (6, 10), (6, 10), (5, 5), (4, 3, 5), (4, 2, 3, 3)]


def weights_and_gradients(shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal((1 + STEPS, *shape), "f") for shape in shapes]


def trained(settings, arrays, fused=False, prepare=lambda parameters: None):
    """Each array holds a parameter's first value, and then its gradient in each step."""
    parameters = [paddle.create_parameter(array.shape[1:], "float32") for array in arrays]
    for parameter, array in zip(parameters, arrays, strict=True):
        parameter.set_value(array[0])
    prepare(parameters)
    optimizer = settings(name="any", lr=RATE, weight_decay=DECAY).build(parameters, fused)
    for step in range(1, STEPS + 1):
        for parameter, array in zip(parameters, arrays, strict=True):
            parameter.grad = paddle.to_tensor(array[step])
        optimizer.step()
    return [parameter.numpy() for parameter in parameters]


def by_singular_values(array, rate):
    weights, *gradients = array.reshape(len(array), array.shape[1], -1).astype(float)
    average = 0
    for gradient in gradients:
        average = 0.95 * average + 0.05 * gradient
        left, values, right = np.linalg.svd(0.95 * average + 0.05 * gradient, full_matrices=False)
        values /= np.linalg.norm(values)
        for _ in range(5):
            values = 3.4445 * values - 4.7750 * values**3 + 2.0315 * values**5
        update = 0.2 * max(weights.shape) ** 0.5 * (left * values) @ right
        weights = weights * (1 - rate * DECAY) - rate * update
    return weights.reshape(array.shape[1:])


@pytest.mark.parametrize("largest_stack", [1, 120, 1000])
def test_matrices_and_kernels_follow_the_definition(largest_stack, monkeypatch):
    monkeypatch.setattr(muon, "_LARGEST_STACK", largest_stack)
    arrays = weights_and_gradients(MATRICES)
    found = trained(Muon, arrays, prepare=lambda parameters: set_rate_factor(parameters[2], 3))
    for number, array in enumerate(arrays):
        expected = by_singular_values(array, 3 * RATE if number == 2 else RATE)
        np.testing.assert_allclose(found[number], expected, atol=1e-5)


@pytest.mark.parametrize("fused", [False, True])
def test_tables_vectors_and_depthwise_kernels_are_left_to_adamw(fused):
    arrays = weights_and_gradients([(9, 4), (4,), (4, 1, 5), (4, 1), (4, 4)])
    *found, matrix = trained(Muon, arrays, fused, lambda parameters: mark_as_table(parameters[0]))
    *expected, by_adamw = trained(AdamW, arrays)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)
    assert not np.allclose(matrix, by_adamw, atol=1e-2)


def test_a_matrix_without_a_gradient_only_decays():
    (array,) = weights_and_gradients([(3, 4)])
    array[1:] = 0
    np.testing.assert_allclose(trained(Muon, [array])[0], array[0] * (1 - RATE * DECAY) ** 3, 1e-6)


def test_a_killed_run_resumes_exactly_and_its_output_layer_is_a_table(recipe, out, tmp_path):
    options = ("optimizer.name=muon", "train.stop=9 steps")
    runs.train(recipe, tmp_path / "unbroken", *options).expect(0)
    faults = [at_step(7, finish_the_save), at_step(8, KILL)]
    runs.train(recipe, out, *options, faults=faults).expect(-9)
    runs.train(recipe, out, *options).expect(0)
    found = runs.tensors(runs.checkpoints(out)[-1])
    expected = runs.tensors(runs.checkpoints(tmp_path / "unbroken")[-1])
    np.testing.assert_equal(found, expected)
    assert any(name.endswith("/momentum") for name in found)
    assert any(name.endswith("/output.weight/moment1") for name in found)
