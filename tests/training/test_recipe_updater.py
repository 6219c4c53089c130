import math

import numpy as np
import paddle
import pytest

from paddlespeech_ckpt import StandardUpdater, scope
from paddlespeech_ckpt.data.batching.loader import Microbatch, Step
from paddlespeech_ckpt.training.optimizers.schedules import SCHEDULES
from paddlespeech_ckpt.training.optimizers.settings import OPTIMIZERS
from paddlespeech_ckpt.training.step.updater import RecipeUpdater
from tests.support import scripts

X = np.random.default_rng(0).normal(size=(8, 3)).astype("float32")


class Steps(list):
    def steps(self, completed):
        return iter(self[completed:])

    def epochs_after(self, completed):
        return completed // len(self)

    def most_demanding(self):
        return [{"x": X}]


def oracle(name, w, steps, clip):
    """The textbook updates on the whole batch, in NumPy."""
    name = "adamw" if name == "muon" else name  # A single column is no matrix.
    m = v = 0
    for t in range(1, steps + 1):
        g = 2 * X.T @ (X @ w - 1) / len(X)
        g = g * min(1, clip / np.linalg.norm(g)) + (0 if name == "adamw" else 0.1 * w)
        if name == "sgd":
            m = 0.9 * m + g
            w = w - 0.05 * m
            continue
        m, v = 0.9 * m + 0.1 * g, 0.98 * v + 0.02 * g**2
        w = w * (1 - 0.05 * 0.1 * (name == "adamw"))
        w = w - 0.05 * m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.98**t)) + 1e-8)
    return w


@pytest.mark.parametrize("clip", [0.5, 100])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_unequal_microbatches_add_up_to_the_textbook_step(name, clip):
    model = paddle.nn.Linear(3, 1, bias_attr=False)
    start = model.weight.numpy()
    parts = [Microbatch(n, len(x) / len(X), {"x": x}) for n, x in enumerate(np.split(X, [1, 3]))]
    loader = Steps([Step(parts, 8, 1.0)] * 3)
    updater = RecipeUpdater(
        {"main": model},
        loader,
        losses=lambda batch: {"loss": ((model(batch["x"]) - 1) ** 2).mean()},
        optimizer=OPTIMIZERS[name](name=name, clip_norm=clip, weight_decay=0.1),
        rate=lambda step: 0.05,
        active=lambda step: ["main"],
        seed=0,
        precision="fp32",
    )
    updater.dry_run(3)
    with scope(first := {}):
        updater.update()
    updater.update()
    updater.update()
    assert first["train/loss"] == pytest.approx(np.mean((X @ start - 1) ** 2), rel=1e-5)
    assert first["train/grad_norm"] == pytest.approx(
        np.linalg.norm(X.T @ (X @ start - 1) / 4), rel=1e-5
    )
    np.testing.assert_allclose(model.weight, oracle(name, start, 3, clip), atol=1e-5)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_sparse_missing_and_penalised_gradients_train_as_in_a_plain_loop(name):
    """The spare layer is used in the first step alone. Its gradient is zero from then on."""

    def build(is_sparse):
        paddle.seed(0)
        penalised = paddle.ParamAttr(regularizer=paddle.regularizer.L2Decay(0.5))
        table = paddle.nn.Embedding(4, 3, sparse=is_sparse)
        return paddle.nn.LayerList([table, paddle.nn.Linear(3, 1, penalised), paddle.nn.PReLU()])

    def loss(layers, step):
        table, linear, spare = layers
        y = linear(table(paddle.to_tensor([step, 0, step])))
        return (y + spare(y - 9) if step == 1 else y).square().mean()

    settings = OPTIMIZERS[name](name=name, lr=0.05, clip_norm=None)
    model, expected = build(True), build(False)
    updater = RecipeUpdater(
        {"main": model},
        Steps([Step([Microbatch(n, 0.5, {"x": X}) for n in range(2)], 16, 1.0)] * 3),
        losses=lambda batch: {"loss": loss(model, batch["step"])},
        optimizer=settings,
        rate=lambda step: 0.05,
        active=lambda step: ["main"],
        seed=0,
        precision="fp32",
    )
    updater.loss_names = ["loss"]
    optimizer = settings.build(expected.parameters())
    for step in (1, 2, 3):
        updater.update()
        loss(expected, step).backward()
        optimizer.step()
        optimizer.clear_grad()
    for found, wanted in zip(model.parameters(), expected.parameters(), strict=True):
        np.testing.assert_allclose(found.numpy(), wanted.numpy(), atol=1e-5)


@pytest.mark.parametrize("decay", [0, 0.1])
@pytest.mark.parametrize("name", OPTIMIZERS)
@pytest.mark.parametrize("forms", [(True, True), (True, False), (False, True)])
def test_fused_optimizers_equal_the_plain_ones_and_share_their_checkpoints(name, decay, forms, out):
    def train(fused, steps, folder):
        scripts.seed()
        model = scripts.Net(dropout=0)
        settings = OPTIMIZERS[name](name=name, lr=0.05, weight_decay=decay)
        optimizer = settings.build(model.parameters(), fused)
        scripts.run(folder, steps, StandardUpdater(model, optimizer, scripts.batches()))
        return np.concatenate([p.numpy().ravel() for p in model.parameters()])

    train(forms[0], 3, out / "resumed")
    resumed = train(forms[1], 6, out / "resumed")
    np.testing.assert_allclose(resumed, train(False, 6, out / "plain"), atol=1e-5)


@pytest.mark.parametrize(
    ("name", "keys", "factors"),
    [
        ("constant", {}, {2: 0.5, 4: 1, 99: 1}),
        (
            "warmup_cosine",
            {"total": "3 epochs", "floor": 0.2},
            {1: 0.25, 4: 1, 8: 0.6, 12: 0.2, 99: 0.2},
        ),
        ("noam", {}, {2: 0.5, 4: 1, 16: 0.5, 17: math.sqrt(4 / 17)}),
        ("step", {"every": "2 epochs", "gamma": 0.1}, {8: 1, 9: 0.1, 16: 0.1, 17: 0.01}),
    ],
)
def test_schedules(name, keys, factors):
    schedule = SCHEDULES[name](name=name, warmup="1 epoch", **keys)
    assert {step: schedule.factor(step, 4) for step in factors} == pytest.approx(factors)
