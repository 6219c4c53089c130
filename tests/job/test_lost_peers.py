"""A rank that dies is named in one line, and a job script can learn how each rank ended."""

import signal
import socket

import pytest

from paddlespeech_ckpt.fault_points import Point
from paddlespeech_ckpt.process import outcome
from tests.support import runs
from tests.support.faults import (
    KILL,
    At,
    Raise,
    Signal,
    at_step,
)
from tests.support.processes import Process, command, rank_environments


@pytest.fixture
def train_on(recipe, out, tmp_path):
    """Trains with a fault on the last rank. Gives each rank's result and the recorded outcomes."""

    def train(count, fault):
        file = tmp_path / "outcomes"
        processes = [
            Process(
                command,
                *runs.train_arguments(recipe, out),
                env=env | {outcome.VARIABLE: str(file)},
                faults=[fault] if rank == count - 1 else [],
            )
            for rank, env in enumerate(rank_environments(count))
        ]
        return [process.wait() for process in processes], sorted(file.read_text().split())

    return train


@pytest.mark.parametrize(
    ("count", "kill"),
    [
        (2, At(Point.PREPARE_DATA, KILL)),
        (2, At(Point.REDUCE_GRADIENTS, KILL, step=3)),
        (4, at_step(3, KILL)),
    ],
    ids=["in preparation", "in the all-reduce", "one of four"],
)
def test_every_survivor_names_only_the_killed_rank(train_on, count, kill):
    ended, outcomes = train_on(count, kill)
    for survivor in ended[:-1]:
        stderr = survivor.expect(1).stderr
        assert f"error: rank {count - 1} on {socket.gethostname()} (127.0.0.1) ended" in stderr
        assert stderr.count("ended or cannot be reached") == 1
        assert "Traceback" not in stderr
        assert "gloo" not in stderr
    assert outcomes == ["peer-lost"] * (count - 1)


def test_an_error_of_a_ranks_own_is_not_taken_for_a_lost_peer(train_on):
    ended, outcomes = train_on(2, at_step(2, Raise(RuntimeError("a bug in the model"))))
    assert "RuntimeError: a bug in the model" in ended[1].expect(1).stderr
    assert "error: rank 1 on" in ended[0].expect(1).stderr
    assert outcomes == ["failed", "peer-lost"]


def test_a_signal_is_recorded_as_a_stop_on_every_rank(train_on):
    assert train_on(2, at_step(2, Signal(signal.SIGTERM)))[1] == ["stopped", "stopped"]


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        (["recipes"], "finished"),
        (["train", "--no-such-flag"], "wrong-input"),
        (["train", "no/such_recipe", "--out", "unused"], "wrong-input"),
    ],
)
def test_other_endings_are_recorded(tmp_path, arguments, word):
    Process(command, *arguments, env={outcome.VARIABLE: str(tmp_path / "outcomes")}).wait()
    assert (tmp_path / "outcomes").read_text() == f"{word}\n"
