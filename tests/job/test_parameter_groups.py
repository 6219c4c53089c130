"""Layers and networks with learning rates of their own."""

import numpy as np
import paddle
import pytest

from paddlespeech_ckpt.devices import device
from paddlespeech_ckpt.errors import InputError
from paddlespeech_ckpt.job.parameter_groups import apply_groups
from paddlespeech_ckpt.recipe.loading import load_recipe
from paddlespeech_ckpt.training.optimizers.settings import OPTIMIZERS

GROUPS = """[{layers: [discriminator, "[01]"], lr: 0.02}, {layers: [generator.1.bias], lr: 0.5}]"""
RATES = {"generator": [0.02, 0.02, 0.02, 0.5, 0.1, 0.1], "discriminator": [0.02] * 6}


def networks():
    return {
        name: paddle.nn.Sequential(*(paddle.nn.Linear(2, 2) for _ in range(3))) for name in RATES
    }


def recipe_with(*overrides):
    return load_recipe("sample/vocoder", ["optimizer.lr=0.1", *overrides])


@pytest.mark.parametrize("fused", [False, True, pytest.param("on a GPU", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("name", sorted(OPTIMIZERS.keys() - {"muon"}))  # Its own test has a group.
def test_each_parameter_moves_at_the_rate_of_its_last_group(name, fused):
    if fused == "on a GPU" and not device.current().has_fused_adam():
        pytest.skip("this build has no fused Adam")
    models = networks()
    factors = apply_groups(models, recipe_with(f"optimizer.groups={GROUPS}"))
    assert factors == pytest.approx({"discriminator+[01]": 0.2, "generator.1.bias": 5})
    for role, model in models.items():
        parameters = model.parameters()
        before = [parameter.numpy() for parameter in parameters]
        optimizer = OPTIMIZERS[name](name=name, weight_decay=0).build(parameters, bool(fused))
        optimizer.set_lr(0.1)
        # With gradients of 1, the first step of each optimizer is its rate.
        sum(parameter.sum() for parameter in parameters).backward()
        optimizer.step()
        for parameter, old, rate in zip(parameters, before, RATES[role], strict=True):
            np.testing.assert_allclose(old - parameter.numpy(), rate, rtol=1e-3)


def test_a_pattern_that_matches_nothing_is_refused():
    recipe = recipe_with("optimizer.groups=[{layers: [decoder], lr: 1}]")
    with pytest.raises(InputError, match="'decoder' matches nothing in: 0, 1, 2, generator, disc"):
        apply_groups(networks(), recipe)


def test_a_pattern_that_matches_only_frozen_layers_is_refused(caplog):
    models, recipe = networks(), recipe_with("optimizer.groups=[{layers: ['1'], lr: 1}]")
    layer = models["generator"][1]
    apply_groups(models, recipe, [layer.bias])
    assert "1 tensors match '1'" in caplog.text
    with pytest.raises(InputError, match="'1' matches only frozen layers"):
        apply_groups(models, recipe, layer.parameters())
