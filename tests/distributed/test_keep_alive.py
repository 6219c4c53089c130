"""The rule of `ranks.keep_alive`, on one rank and on two."""

import functools

import pytest

from paddlespeech_ckpt.distributed import heartbeat, ranks, rendezvous
from paddlespeech_ckpt.errors import InputError, ReadError, RunError
from paddlespeech_ckpt.process.environment import rank
from tests.support.faults import WaitForHeartbeats
from tests.support.processes import on_ranks

COLLECTIVES = {
    "barrier": ranks.barrier,
    "gather": lambda: ranks.gather(1),
    "broadcast": lambda: ranks.broadcast(1),
    "sum_in_place": lambda: ranks.sum_in_place(None),
    "each": lambda: ranks.each(int),
}


@pytest.mark.parametrize("name", COLLECTIVES)
def test_a_collective_inside_the_block_is_refused_even_on_one_rank(name):
    with pytest.raises(ranks.CollectiveInKeepAliveError), ranks.keep_alive():
        COLLECTIVES[name]()
    with pytest.raises(ranks.CollectiveInKeepAliveError):
        ranks.from_rank_zero(COLLECTIVES[name])
    COLLECTIVES[name]()


def gather_after_uneven_work():
    heartbeat._INTERVAL_SECONDS = 0.01
    work = WaitForHeartbeats(5 * rank())
    work.install()
    rendezvous.connect(60)
    with ranks.keep_alive(until_first_collective=True):
        work()
        inside = ranks.gather(f"rank {rank()}")
    print(inside, ranks.gather(rank()), flush=True)


def test_a_collective_that_ends_the_heartbeats_is_not_mixed_up_with_them():
    for ended in on_ranks(2, gather_after_uneven_work):
        assert "['rank 0', 'rank 1'] [0, 1]" in ended.expect(0).stdout


def fail_on_rank_zero():
    def fail(kind):
        raise kind("why")

    rendezvous.connect(60)
    for kind in (InputError, ReadError, RunError):
        with pytest.raises(kind, match="why"):
            ranks.from_rank_zero(functools.partial(fail, kind))


def test_every_rank_raises_the_kind_of_error_that_decides_the_exit_code():
    for ended in on_ranks(2, fail_on_rank_zero):
        ended.expect(0)
