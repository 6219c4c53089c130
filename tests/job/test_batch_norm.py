import numpy as np
import paddle

from paddlespeech_ckpt import AsrTask, Section
from tests.support import runs
from tests.support.faults import NanLoss, kill_at_step
from tests.support.processes import command, on_ranks

RECIPE = f"""\
task: {__name__}:WithBatchNorm
data: {{train: train.jsonl, dev: dev.jsonl, mel_bins: 12, batch_seconds: 3.4}}
train: {{stop: 6 steps, microbatches: 2, device: cpu, freeze: [frozen]}}
checkpoint: {{every: 1 step, keep_latest: -1}}
"""


class Net(paddle.nn.Layer):
    def __init__(self, tokens):
        super().__init__()
        self.input, self.output = paddle.nn.Linear(12, 6), paddle.nn.Linear(6, tokens)
        self.frozen, self.learning = paddle.nn.BatchNorm1D(6), paddle.nn.BatchNorm1D(6)

    def forward(self, features, lengths):
        x = self.learning(self.frozen(self.input(features).transpose([0, 2, 1])).tanh())
        return self.output(x.transpose([0, 2, 1])), lengths


class WithBatchNorm(AsrTask):
    Model = Section

    def build_model(self):
        return Net(len(self.tokens))


def test_statistics_are_frozen_or_the_same_on_any_ranks_and_resume_exactly(tmp_path):
    recipe = runs.write_recipe(tmp_path, RECIPE)

    def train(name, ranks, faults):
        arguments = runs.train_arguments(recipe, tmp_path / name)
        on_ranks(ranks, command, *arguments, faults=dict.fromkeys(range(ranks), faults))
        return [runs.tensors(step) for step in runs.checkpoints(tmp_path / name)]

    skip = [NanLoss({2})]
    one, two = train("one", 1, skip), train("two", 2, skip)
    assert (one[-1]["main_params/frozen._mean"] == 0).all()
    assert (one[-1]["main_params/frozen._variance"] == 1).all()
    means = [step["main_params/learning._mean"] for step in one]
    assert (means[1] == means[0]).all()
    assert (means[2] != means[1]).all()
    for name in ("main_params/learning._mean", "main_params/learning._variance"):
        np.testing.assert_allclose(two[-1][name], one[-1][name], rtol=1e-4, atol=1e-6)
    train("killed", 2, [*skip, *kill_at_step(5)])
    train("killed", 2, skip)
    runs.assert_same_tensors(tmp_path / "killed/model", tmp_path / "two/model")
    assert runs.history(tmp_path / "killed") == runs.history(tmp_path / "two")
