"""A device that cannot train rightly ends the run at its start, and a lost one is named."""

import pytest

from paddlespeech_ckpt.fault_points import Point
from paddlespeech_ckpt.process import outcome
from paddlespeech_ckpt.training.optimizers.fused_adam import FusedAdamW
from paddlespeech_ckpt.training.optimizers.muon import Muon
from paddlespeech_ckpt.training.step.gradients import Gradients
from tests.support import runs, simulated
from tests.support.device import environment
from tests.support.faults import KILL, At
from tests.support.processes import command, on_ranks

pytestmark = pytest.mark.simulated


@pytest.mark.slow
def test_missing_kernels_change_no_number(recipe, tmp_path):
    """Paddle then computes on the CPU, and gives each result that was to be in place new memory."""
    lacking = ("scale", "fill", "adamw", "fused_adam", "lerp", "assign")
    for name, lacks in {"whole": (), "lacking": lacking}.items():
        options = ("train.stop=4 steps", "optimizer.clip_norm=1")
        simulated.expect(simulated.train(recipe, tmp_path / name, *options, ranks=2, lacks=lacks))
    found, expected = (runs.history(tmp_path / name) for name in ("lacking", "whole"))
    assert found == [pytest.approx(row, rel=1e-4) for row in expected]


def test_a_device_on_which_paddle_accumulates_wrongly_is_refused(recipe, out):
    """Without this one kernel, Paddle adds gradients without an error, but not the right ones."""
    ended = simulated.expect(simulated.train(recipe, out, lacks=["add"]), 1)
    assert "npu:0 fails a trial step with known numbers" in ended.stderr


def test_gradients_that_paddles_views_would_scramble_are_refused(recipe, out):
    views = {"FLAGS_use_stride_kernel": "1"}
    ended = simulated.expect(simulated.train(recipe, out, "train.precision=fp16", env=views), 1)
    assert "known numbers: the sign of the gradient is" in ended.stderr


def test_the_trial_step_passes_whatever_the_optimizers_keys(recipe, out):
    options = ("optimizer={epsilon: 0.1, weight_decay: 0.5, betas: [0, 0.5]}", "train.stop=1 step")
    simulated.expect(simulated.train(recipe, out, *options))


class Without:
    """A method does nothing, as if its kernel had written into a copy."""

    def __init__(self, owner, name):
        self.owner, self.name = owner, name

    def install(self):
        setattr(self.owner, self.name, lambda self, first=None, *rest: first)


@pytest.mark.parametrize(
    ("fault", "wrong"),
    [
        (Without(Gradients, "_summing"), "the norm of the gradient"),
        (Without(Gradients, "clip"), "the clipped gradient"),
        (Without(FusedAdamW, "step"), "the change of the weights"),
    ],
    ids=["sum", "clipping", "update"],
)
def test_a_step_that_goes_wrong_in_silence_is_refused(recipe, out, fault, wrong):
    for ended in simulated.train(recipe, out, ranks=2, faults={0: [fault], 1: [fault]}):
        assert f"fails a trial step with known numbers: {wrong} is" in ended.expect(1).stderr
        assert "Traceback" not in ended.stderr
    assert not runs.checkpoints(out)


@pytest.mark.parametrize(
    "fault", [Without(Muon, "_update_matrices"), Without(FusedAdamW, "step")], ids=["own", "adamw"]
)
def test_both_of_muons_updates_are_proved(recipe, out, fault):
    (ended,) = simulated.train(recipe, out, "optimizer.name=muon", faults={0: [fault]})
    assert "known numbers: the change of the weights is" in ended.expect(1).stderr


def test_a_library_that_does_not_sum_is_refused(recipe, out):
    ended = simulated.expect(simulated.train(recipe, out, ranks=2, fault="does-not-sum"), 1)
    assert "an all-reduce on npu:0 counted 1 of the 2 ranks" in ended.stderr


def test_devices_that_never_connect_end_the_start_and_the_doctor(recipe, out):
    never = environment(fault="never-connects")
    training = simulated.train(recipe, out, "train.startup_timeout=1 second", ranks=2, env=never)
    doctor = on_ranks(2, command, "doctor", "--timeout=1", env=never)
    for ended in (*training, *doctor):
        assert "Timeout (0:00:01)" in ended.expect(1).stderr
        assert "_count_ranks" in ended.stderr


@pytest.mark.parametrize("recompute", ["false", "true"])
@pytest.mark.parametrize("point", [Point.BACKWARD, Point.REDUCE_GRADIENTS])
@pytest.mark.slow
def test_a_peer_that_is_lost_in_a_step_counts_as_lost(trained, out, tmp_path, point, recompute):
    outcomes = tmp_path / "outcomes"
    survivor, _ = simulated.train(
        trained("conformer")[0],
        out,
        f"train.recompute={recompute}",
        ranks=2,
        faults={1: [At(point, KILL, step=3)]},
        env={outcome.VARIABLE: str(outcomes)},
    )
    assert "error: rank 1 on" in survivor.expect(1).stderr
    assert "Traceback" not in survivor.stderr
    assert outcomes.read_text() == "peer-lost\n"
