"""A snapshot's copy runs beside the next step, and still holds the state of its own step."""

import threading

import paddle
import pytest

from paddlespeech_ckpt.checkpoint.folder import read_manifest
from paddlespeech_ckpt.devices.staging import Staging
from paddlespeech_ckpt.fault_points import Point, listen
from tests.job.test_batch_norm import WithBatchNorm
from tests.support import runs
from tests.support.faults import NanLoss
from tests.support.processes import wait_until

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
    """Each copy begins only when training waits for it, after the next step's backward pass."""

    def install(self):
        self._reduced = self._waited_in = 0
        self._copies = iter(range(1, STEPS + 1))
        listen(Point.REDUCE_GRADIENTS, self._note)
        listen(Point.COPY_IN_BACKGROUND, self._delay)
        wait = Staging.wait

        def note_and_wait(staging):
            if threading.current_thread() is threading.main_thread():
                self._waited_in = self._reduced
            wait(staging)

        Staging.wait = note_and_wait

    def _note(self, context):
        self._reduced = context["step"]

    def _delay(self, context):
        step = next(self._copies)
        if step < STEPS:
            wait_until(lambda: self._waited_in > step)
            print(f"The copy of step {step} is late.")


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
