"""The three ways to sum a step's gradients on devices, against NumPy, also when memory runs out."""

import numpy as np
import paddle
import pytest

from paddlespeech_ckpt.data.batching.loader import Microbatch, Step
from paddlespeech_ckpt.distributed import ownership, ranks, rendezvous
from paddlespeech_ckpt.process.environment import rank
from paddlespeech_ckpt.training.optimizers.settings import SGD
from paddlespeech_ckpt.training.optimizers.state import slot_tensors
from paddlespeech_ckpt.training.reporter import scope
from paddlespeech_ckpt.training.step.gradients import Summing
from paddlespeech_ckpt.training.step.updater import RecipeUpdater
from tests.support import simulated
from tests.training.test_recipe_updater import Steps

pytestmark = pytest.mark.simulated

X = np.random.default_rng(0).standard_normal((12, 3)).astype(np.float32)
ROWS = (slice(0, 2), slice(2, 8), slice(8, 12))  # of the microbatches
RATE, CLIP, MOMENTUM = 0.1, 0.05, 0.9


def too_much_for(x, most_rows):
    if x.shape[0] > most_rows:
        paddle.empty([1 << 40], "uint8")


class GreedyBackward(paddle.autograd.PyLayer):
    @staticmethod
    def forward(context, x, most_rows):
        context.most_rows = most_rows
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        too_much_for(gradient, context.most_rows)
        return gradient


class Chain(paddle.nn.Layer):
    """Three matrices in a row. A batch that begins with a negative number takes them backwards.

    They are too large for one of `DataParallel`'s buckets. Only their corners are used.
    """

    def __init__(self, lack):
        super().__init__()
        self.lack = lack
        self.matrices = paddle.nn.ParameterList(
            paddle.create_parameter([3, 1 << 17], "float32", is_bias=True) for _ in range(3)
        )
        for matrix, corner in zip(self.matrices, first_corners(), strict=True):
            matrix.set_value(np.pad(corner, ((0, 0), (0, matrix.shape[1] - 3))))

    def forward(self, batch):
        x = batch["x"]
        order = [0, 1, 2] if batch["order"][0] > 0 else [2, 1, 0]
        for position, number in enumerate(order):
            x = paddle.matmul(x, self.matrices[number][:, :3])
            if position == 1 and self.lack == "forward":
                too_much_for(x, 3)
            if position == 1 and self.lack == "backward":
                x = GreedyBackward.apply(x, 3)
        return {"loss": x.square().sum(1).mean()}


def first_corners():
    return list(np.random.default_rng(1).standard_normal((3, 3, 3)).astype(np.float32) / 2)


def textbook(steps):
    """The corners and the last gradient's norm."""
    corners = first_corners()
    velocities = [0, 0, 0]
    for _ in range(steps):
        gradients = [0, 0, 0]
        for index, rows in enumerate(ROWS):
            order = [0, 1, 2] if index != 1 else [2, 1, 0]
            inputs = [X[rows]]
            for number in order:
                inputs.append(inputs[-1] @ corners[number])
            back = 2 * inputs.pop() / len(X)
            for number in reversed(order):
                gradients[number] += inputs.pop().T @ back
                back = back @ corners[number].T
        norm = np.linalg.norm(gradients)
        for number in range(3):
            velocities[number] = MOMENTUM * velocities[number] + gradients[number] * CLIP / norm
            corners[number] = corners[number] - RATE * velocities[number]
    return corners, norm


def microbatch(index):
    x = X[ROWS[index]]
    return Microbatch(index, len(x) / len(X), {"x": x, "order": np.full(len(x), index != 1)})


def train_three_steps(summing, lack):
    model = Chain(lack)
    # The ranks have different numbers of passes, and go through the matrices in different orders.
    steps = [([0], [1], [2]), ([0, 2], [1], []), ([], [], [2, 1, 0])]
    updater = RecipeUpdater(
        {"main": model},
        Steps(Step([microbatch(n) for n in step[rank()]], len(X), 1.0) for step in steps),
        losses=model,
        optimizer=SGD(name="sgd", clip_norm=CLIP, momentum=MOMENTUM),
        rate=lambda step: RATE,
        active=lambda step: ["main"],
        seed=0,
        precision="fp32",
        summing=summing,
    )
    updater.loss_names = ["loss"]
    for _ in steps:
        with scope(reported := {}):
            updater.update()
    corners, norm = textbook(len(steps))
    assert norm > CLIP
    assert reported["train/grad_norm"] == pytest.approx(norm, rel=1e-5)
    np.testing.assert_allclose([m.numpy()[:, :3] for m in model.matrices], corners, atol=1e-5)
    assert ranks.gather(updater.splitting.parts) == [2 if lack else 1] * 3

    held = 1 if summing is Summing.SHARDED else 3
    assert sum(matrix.grad is not None for matrix in model.matrices) == held
    velocities = slot_tensors(updater.optimizers["main"]).values()
    assert sum(velocity._is_initialized() for velocity in velocities) == held
    assert sum(map(ownership.is_held_here, velocities)) == held


def train_in_every_way():
    rendezvous.connect(60)
    for summing in Summing:
        for lack in (None, "forward", "backward"):
            print(summing, lack, flush=True)
            train_three_steps(summing, lack)


def test_every_way_gives_the_textbook_step_even_if_one_rank_runs_out_of_memory():
    simulated.call(train_in_every_way, ranks=3)
