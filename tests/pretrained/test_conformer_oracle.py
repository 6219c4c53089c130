"""The Conformer against the one in PyTorch with which the benchmark compares its speed."""

import pytest

from paddlespeech_ckpt.errors import RunError
from tests.support import runs
from tools.benchmarks.parts.same_conformer import Ours, Theirs, largest_difference

pytestmark = pytest.mark.pretrained
pytest.importorskip("torch")

RECIPE = """\
extends: asr/conformer_small
data: {train: train.jsonl, dev: dev.jsonl, speeds: [1.0]}
model: {layers: 3}
optimizer: {name: adamw}
"""


@pytest.mark.parametrize("intermediate_ctc", [0, 0.3])
def test_both_have_the_same_loss_and_gradients(tmp_path, intermediate_ctc):
    recipe = runs.write_recipe(tmp_path, RECIPE)
    ours = Ours(str(recipe), [f"model.intermediate_ctc={intermediate_ctc}"], tmp_path / "run")
    work, found = ours.workload(), ours.gradients_without_dropout()
    theirs = Theirs(work, is_compiled=False)
    assert largest_difference(found, theirs.gradients_without_dropout()) < 1e-3

    work.weights["blocks.0.attention.key.weight"] *= 1.05
    with pytest.raises(RunError, match="not the same"):
        largest_difference(found, Theirs(work, is_compiled=False).gradients_without_dropout())

    ours.train(1)
    theirs.train(1)
    assert theirs.count_operations() > 0
