"""A snapshot's copy runs beside the next step, and still holds the state of its own step."""

import threading
import time

import paddle
import pytest

from paddlespeech_ckpt.checkpoint.folder import read_manifest
from paddlespeech_ckpt.fault_points import Point, listen
from tests.job.test_batch_norm import WithBatchNorm
from tests.support import runs
from tests.support.faults import NanLoss

STEPS = 4
SETTINGS = f"""
train: {{stop: {STEPS} steps, validate_every: 1 step, ema: 0.5, device: cpu}}
checkpoint: {{every: 1 step, keep_latest: -1}}
"""
DATA = "data: {train: train.jsonl, dev: dev.jsonl, mel_bins: 12, batch_seconds: 3.4}"
BUILT_IN = "extends: asr/deepspeech2_small\nmodel: {subsampling: 3, channels: 8, hidden: 8}"


class ShrinksItsWeights(WithBatchNorm):
    """Its forward pass changes BatchNorm's statistics, a buffer and a trained weight."""

    def build_model(self):
        model = super().build_model()
        model.register_buffer("shrunk", paddle.ones([2]))
        return model

    def loss(self, model, batch):
        if model.training:
            with paddle.no_grad():
                model.output.weight.scale_(0.9)
                model.shrunk.scale_(0.9)
        return super().loss(model, batch)


class LateCopy:
    """Each copy begins only after the next step's backward pass, and takes its time."""

    def install(self):
        self._reduced = 0
        self._changed = threading.Condition()
        self._copies = iter(range(1, STEPS + 1))
        listen(Point.REDUCE_GRADIENTS, self._note)
        listen(Point.COPY_IN_BACKGROUND, self._delay)

    def _note(self, context):
        with self._changed:
            self._reduced = context["step"]
            self._changed.notify_all()

    def _delay(self, context):
        step = next(self._copies)
        with self._changed:
            if step < STEPS and self._changed.wait_for(lambda: self._reduced > step, 10):
                print(f"The copy of step {step} is late.")
        time.sleep(0.1)


class CopyAtOnce:
    def install(self):
        from paddlespeech_ckpt.job import snapshot

        snapshot.RecipeSnapshot._is_copied_later = snapshot.Snapshot._is_copied_later
        snapshot.RecipeSnapshot._split = snapshot.Snapshot._split


def state_but_for_times(checkpoint):
    state = read_manifest(checkpoint)["state"]
    trainer = state.pop("trainer")
    return state, trainer["extensions"]["EMA"], trainer["attachments"]


@pytest.mark.parametrize(
    "model", [BUILT_IN, f"task: {__name__}:ShrinksItsWeights"], ids=["built-in", "own"]
)
def test_a_late_copy_equals_one_that_is_made_at_once(tmp_path, model):
    recipe = runs.write_recipe(tmp_path, f"{model}\n{DATA}{SETTINGS}")
    late, at_once = tmp_path / "late", tmp_path / "at_once"
    skip = NanLoss({3})  # The moving average and validation change tensors all the same.
    stdout = runs.train(recipe, late, faults=[LateCopy(), skip]).expect(0).stdout
    runs.train(recipe, at_once, faults=[CopyAtOnce(), skip]).expect(0)
    assert stdout.count("is late") == STEPS - 1
    assert len(runs.checkpoints(late)) == STEPS
    for one, other in zip(runs.checkpoints(late), runs.checkpoints(at_once), strict=True):
        runs.assert_same_tensors(one, other)
        assert state_but_for_times(one) == state_but_for_times(other)
