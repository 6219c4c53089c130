import json
import shutil

import numpy as np
import paddle
import pytest
from paddle import nn

from paddlespeech_ckpt import load_model
from paddlespeech_ckpt.checkpoint.lora import merged
from paddlespeech_ckpt.checkpoint.tree import Tensor
from paddlespeech_ckpt.devices import randomness
from paddlespeech_ckpt.devices.weights import load_weights
from paddlespeech_ckpt.modules.layers import Dropout, Linear
from paddlespeech_ckpt.modules.lora import add_adapter, remove_adapters
from paddlespeech_ckpt.modules.recompute import recompute_blocks
from tests.support import runs
from tests.support.faults import kill_at_step
from tests.support.processes import cli, command, on_ranks

LORA = ("model.width=64", "model.feed_forward=64", "train.lora={rank: 2}", "train.recompute=true")


class Block(nn.Layer):
    def __init__(self):
        super().__init__()
        self.linear, self.dropout = Linear(6, 6), Dropout(0.3)
        self.calls = 0

    def forward(self, x, memory, lengths, gain):
        self.calls += 1
        return x + gain * self.dropout(self.linear(x * memory).tanh()) / lengths.astype(x.dtype)


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.memory = self.create_parameter([6])
        self.blocks = nn.LayerList(Block() for _ in range(2))

    def forward(self, x):
        for block in self.blocks:
            x = block(x, self.memory, paddle.full([1], 2, "int64"), gain=1.5)
        return x


def test_recomputed_gradients_are_those_of_the_forward_pass_with_its_dropout():
    net, x = Net(), paddle.randn([5, 6])
    assert recompute_blocks(net, "fp32") == 2

    def loss():
        randomness.reseed(7)
        return (net(x) ** 2).sum()

    loss().backward()
    assert [block.calls for block in net.blocks] == [2, 2]
    for parameter in net.parameters():
        start, direction = parameter.numpy(), np.sign(parameter.grad.numpy())
        ends = []
        for step in (1e-3, -1e-3, 0):
            parameter.set_value(start + np.float32(step) * direction)
            ends.append(loss().item())
        slope = (ends[0] - ends[1]) / 2e-3
        assert slope == pytest.approx(parameter.grad.abs().sum().item(), rel=2e-2)


def test_merged_weights_give_the_adapted_output():
    net, x = nn.Sequential(Linear(6, 4)), paddle.randn([2, 3, 6])
    plain = net(x).numpy()
    add_adapter(net[0], rank=2, alpha=6)
    down, up = net[0].parameters()[2:]
    np.testing.assert_array_equal(net(x), plain)
    up.set_value(paddle.randn(up.shape))
    adapted = net(x).numpy()
    np.testing.assert_allclose(
        adapted, plain + 3 * x.numpy() @ down.numpy() @ up.numpy(), atol=1e-5
    )
    weights = merged({path: Tensor(path, t.numpy()) for path, t in net.state_dict().items()})
    remove_adapters(net)
    load_weights(net, {path: tensor.value for path, tensor in weights.items()})
    np.testing.assert_allclose(net(x), adapted, atol=1e-5)


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    recipe = runs.write_recipe(tmp_path_factory.mktemp("lora"), runs.TINY_BY_TASK["conformer"])
    runs.train(recipe, recipe.parent / "run", *LORA).expect(0)
    return recipe, recipe.parent / "run"


def test_frozen_weights_are_stored_once_and_the_bundle_is_merged(tuned):
    _, run = tuned
    frozen = runs.tensors(run / "checkpoints")
    assert len(list(run.glob("checkpoints/frozen_*"))) == 1
    (step,) = json.loads((run / "results.json").read_text())["model"]["steps"][-1:]
    trained = runs.tensors(run / f"checkpoints/step_{step:08d}")
    query = "main_params/blocks.0.attention.query."
    assert query + "weight" in frozen
    assert not frozen.keys() & trained.keys()
    assert "main_params/output.weight" in trained
    bundle = runs.tensors(run / "model")
    assert not any("lora" in name for name in bundle)
    moved = {name for name in frozen if not np.array_equal(bundle[name], frozen[name])}
    assert moved
    assert all(name.removesuffix("weight") + "lora_up" in trained for name in moved)
    for model in (run, runs.checkpoints(run)[-1]):
        load_model(model).transcribe(runs.SAMPLE / "audio/test_000.ogg")


def test_lora_resumes_bit_for_bit_and_trains_on_two_ranks(tuned, out, tmp_path):
    recipe, unbroken = tuned
    runs.train(recipe, out, *LORA, faults=kill_at_step(6))
    runs.train(recipe, out, *LORA).expect(0)
    runs.assert_same_run(out, unbroken)
    on_ranks(2, command, *runs.train_arguments(recipe, tmp_path / "two", *LORA))[0].expect(0)
    two, one = ([row["train/loss"] for row in runs.history(r)] for r in (tmp_path / "two", out))
    assert two == pytest.approx(one, rel=1e-4)


def test_damage_to_the_frozen_weights_is_found(tuned, out):
    shutil.copytree(tuned[1], out)
    cli("ckpt", "verify", out).expect(0)
    (frozen,) = out.glob("checkpoints/frozen_*")
    runs.flip_bit(frozen)
    assert f"{frozen.name} does not match" in cli("ckpt", "verify", out).expect(2).stdout
    assert "Nothing was deleted" in runs.train(tuned[0], out, *LORA).refusal()


@pytest.mark.parametrize(
    ("setting", "message"),
    [("train.recompute=true", "no list of layers"), ("train.lora={layers: [x]}", "'x' matches no")],
)
def test_what_the_model_cannot_do_is_refused(recipe, out, setting, message):
    assert message in runs.train(recipe, out, setting).refusal()
