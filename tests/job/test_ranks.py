"""Any number of ranks does the same arithmetic."""

import json
import shutil
import signal
import socket

import pytest

from paddlespeech_ckpt.distributed import heartbeat
from paddlespeech_ckpt.fault_points import Point
from tests.support import runs
from tests.support.faults import (
    At,
    Signal,
    StepsTake,
    WaitForHeartbeats,
    at_step,
)
from tests.support.processes import Process, command, on_ranks, rank_environments, wait_until

FOUR = ("train.microbatches=4", "train.stop=20 steps", "train.log_every=1 step")


def train_on(ranks, recipe, out, *overrides, faults=None):
    return on_ranks(ranks, command, *runs.train_arguments(recipe, out, *overrides), faults=faults)


@pytest.fixture(scope="module")
def alone(recipe, tmp_path_factory):
    out = tmp_path_factory.mktemp("alone") / "run"
    runs.train(recipe, out, *FOUR).expect(0)
    return runs.history(out)


def assert_agrees(history, expected):
    assert len(history) == len(expected) == 20
    for row, reference in zip(history, expected, strict=True):
        for name in row | reference:
            # Rounding moves the gradient's norm about a hundred times as far as the loss.
            tolerance = 2e-3 if name == "train/grad_norm" else 1e-4
            assert row[name] == pytest.approx(reference[name], rel=tolerance), name


@pytest.mark.parametrize("ranks", [2, 3, 4])
def test_every_number_of_ranks_logs_the_same_numbers(recipe, out, alone, ranks):
    ended = [process.expect(0) for process in train_on(ranks, recipe, out, *FOUR)]
    assert_agrees(runs.history(out), alone)
    assert ("train.microbatches: 6" in ended[0].stderr) == (ranks == 3)
    assert len(list((out / "visualdl").iterdir())) == 1
    logs = {"train.log", *(f"train.{rank}.log" for rank in range(1, ranks))}
    assert {path.name for path in out.glob("*.log")} == logs


@pytest.mark.parametrize("ranks", [1, 4])
def test_a_run_stopped_on_two_ranks_goes_on_with_others(recipe, out, alone, ranks):
    one_is_signalled = {1: [at_step(8, Signal(signal.SIGTERM))]}
    for ended in train_on(2, recipe, out, *FOUR, faults=one_is_signalled):
        ended.expect(75)
    assert runs.saved_steps(out)[-1] == 8
    assert f"ranks 2 -> {ranks}" in train_on(ranks, recipe, out, *FOUR)[0].expect(0).stderr
    assert_agrees(runs.history(out), alone)


def test_the_same_weights_get_the_same_scores_on_more_ranks_than_utterances(recipe, finished):
    expected = json.loads((finished / "results.json").read_text())
    (finished / "results.json").unlink()
    train_on(4, recipe, finished)[0].expect(0)
    assert json.loads((finished / "results.json").read_text()) == expected


def test_microbatches_default_to_the_ranks_at_first_start(recipe, out):
    train_on(2, recipe, out, "train.microbatches=null", "train.stop=2 steps")[0].expect(0)
    runs.train(recipe, out, "train.microbatches=null", "train.stop=3 steps").expect(0)
    assert "microbatches: 2" in (out / "config.yaml").read_text()


def train_and_print_weights(*arguments):
    import paddle

    from paddlespeech_ckpt import Trainer
    from tests.support.scripts import weights

    run, all_reduce, reductions = Trainer.run, paddle.distributed.all_reduce, []

    def count(tensor, *rest, **options):
        reductions.append(tensor.shape[0] > 100)  # the gradients, not a loss or a decision
        return all_reduce(tensor, *rest, **options)

    def run_and_print(trainer):
        run(trainer)
        print(sum(reductions), b"".join(weights(trainer.updater)).hex())

    Trainer.run, paddle.distributed.all_reduce = run_and_print, count
    return command(*arguments)


def test_ranks_hold_equal_weights_and_reduce_once_a_step(recipe, out):
    arguments = runs.train_arguments(recipe, out, "train.microbatches=4", "train.stop=4 steps")
    first, second = (
        e.expect(0).stdout.split()[:2] for e in on_ranks(2, train_and_print_weights, *arguments)
    )
    assert first == second
    assert first[0] == "4"


def test_without_a_shared_disk_rank_zero_sends_the_state(recipe, unbroken, tmp_path):
    def train_apart(faults):
        nodes = [
            Process(
                command,
                *runs.train_arguments(
                    recipe, tmp_path / f"node{n}", f"data.cache={tmp_path}/cache{n}"
                ),
                env=env,
                faults=faults,
            )
            for n, env in enumerate(rank_environments(2))
        ]
        return [node.wait().code for node in nodes]

    assert train_apart([at_step(7, Signal(signal.SIGTERM))]) == [75, 75]
    shutil.rmtree(tmp_path / "node1")
    assert train_apart([]) == [0, 0]
    runs.assert_same_run(tmp_path / "node0", unbroken(2))
    assert [path.name for path in (tmp_path / "node1").iterdir()] == ["train.1.log"]


def test_ranks_with_different_clocks_agree_on_timed_saves_and_logs(recipe, out):
    timed = (
        "checkpoint.every=4 seconds",
        "train.log_every=4 seconds",
        "checkpoint.keep_latest=-1",
    )
    skewed = {0: [StepsTake(1)], 1: [StepsTake(3)]}
    for ended in train_on(2, recipe, out, *timed, faults=skewed):
        ended.expect(0)
    assert runs.saved_steps(out) == [4, 5, 8, 10, 12]  # 5 and 10 were validated.


def test_shared_data_is_prepared_once(recipe, out, tmp_path):
    ended = train_on(2, recipe, out, f"data.cache={tmp_path / 'cache'}", "train.stop=1 step")
    assert "".join(process.expect(0).stderr for process in ended).count("Features of dev") == 1


def test_a_refusal_on_rank_zero_ends_every_rank(recipe, finished):
    for step in runs.checkpoints(finished):
        runs.flip_bit(step / "weights.safetensors")
    for ended in train_on(2, recipe, finished):
        assert "every checkpoint" in ended.refusal()


@pytest.mark.parametrize(("present", "absent"), [(0, 1), (1, 0)])
def test_a_start_up_time_out_says_whom_it_waited_for(recipe, out, present, absent):
    env = rank_environments(2)[present]
    stderr = runs.train(recipe, out, "train.startup_timeout=1 second", env=env).expect(1).stderr
    assert f"waited for rank {absent} (127.0.0.1:" in stderr
    assert "--host" in stderr
    assert "NCCL_SOCKET_IFNAME" in stderr


def occupy(address):
    host, _, port = address.rpartition(":")
    holder = socket.socket()
    holder.bind((host, int(port)))
    return holder


@pytest.mark.parametrize("variable", ["PADDLE_MASTER", "PADDLE_CURRENT_ENDPOINT"])
def test_a_port_that_stays_in_use_is_named(recipe, out, variable):
    env = rank_environments(2)[0]
    with occupy(env[variable]) as holder:
        ended = runs.train(recipe, out, "train.startup_timeout=1 second", env=env).expect(1)
        assert f"port {holder.getsockname()[1]} is still in use" in ended.stderr
    assert "PORT_RANGE" in ended.stderr


@pytest.mark.parametrize("variable", ["PADDLE_MASTER", "PADDLE_CURRENT_ENDPOINT"])
def test_the_ranks_start_when_a_port_becomes_free(recipe, out, variable):
    arguments = runs.train_arguments(recipe, out, "train.stop=1 step")
    environments = rank_environments(2)
    with occupy(environments[0][variable]):
        first, second = (Process(command, *arguments, env=env) for env in environments)
        wait_until(lambda: "in use" in first.read("stderr"))
    for process in (first, second):
        process.wait().expect(0)


@pytest.mark.slow
def test_a_rank_may_lag_for_longer_than_gloos_time_out(recipe, out):
    # Gloo's 30 seconds can be neither changed nor faked, so these heartbeats take real time.
    lag = WaitForHeartbeats(30 // heartbeat._INTERVAL_SECONDS + 1)
    slow_disk = [lag, At(Point.WRITE_TENSORS, lag)]
    for ended in train_on(2, recipe, out, "train.stop=6 steps", faults={0: slow_disk}):
        ended.expect(0)
