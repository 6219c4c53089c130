"""A user's own training script, in parts."""

import random

import numpy as np
import paddle
from paddle import nn

from paddlespeech_ckpt import Snapshot, StandardUpdater, Trainer


class Net(nn.Layer):
    def __init__(self, dropout=0.3, shape=()):
        super().__init__()
        self.shape = list(shape)
        self.fc1, self.fc2 = nn.Linear(4, 8), nn.Linear(8, 2)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x, y):
        return (
            ((self.fc2(self.dropout(paddle.tanh(self.fc1(x)))) - y) ** 2).mean().reshape(self.shape)
        )


class Points(paddle.io.Dataset):
    def __init__(self, noisy=False):
        self.rows = np.random.default_rng(0).normal(size=(16, 6)).astype("float32")
        self.noisy = noisy

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, number):
        row = self.rows[number] + np.float32(np.random.normal() if self.noisy else 0)
        return row[:4], row[4:]


def batches(count=4):
    rows = Points().rows.reshape(4, 4, 6)[:count]
    return [(paddle.to_tensor(row[:, :4]), paddle.to_tensor(row[:, 4:])) for row in rows]


def seed(value=0):
    paddle.seed(value)
    np.random.seed(value)
    random.seed(value)


def make_updater(loader=None, kind=StandardUpdater, rate=None, model=None):
    seed()
    model = model or Net()
    rate = rate or paddle.optimizer.lr.StepDecay(0.01, step_size=5, gamma=0.5)
    optimizer = paddle.optimizer.Adam(rate, parameters=model.parameters())
    return kind(model, optimizer, batches() if loader is None else loader)


def step_schedule(trainer):
    for optimizer in trainer.updater.optimizers.values():
        if hasattr(optimizer._learning_rate, "step"):
            optimizer._learning_rate.step()


def run(out, steps, updater=None, snapshot=None, every=(3, "iteration"), extensions=()):
    trainer = Trainer(
        updater or make_updater(), (steps, "iteration"), out, [step_schedule, *extensions]
    )
    trainer.extend(snapshot or Snapshot(), trigger=every)
    trainer.run()
    return trainer


def weights(updater):
    return [p.numpy().tobytes() for model in updater.models.values() for p in model.parameters()]
