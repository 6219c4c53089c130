import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddlespeech_ckpt.data.batching.epochs import Epochs
from paddlespeech_ckpt.data.batching.loader import StepLoader, prefetch
from paddlespeech_ckpt.data.batching.plan import Batching, BatchPlan, ordered_batches
from tests.support.batches import RowsAsBatches, step_after

DURATIONS = st.lists(st.floats(0.1, 30), min_size=1, max_size=80)
SPEEDS = st.sampled_from([(1.0,), (0.9, 1.0, 1.1)])


def padded(batch, durations, speeds):
    return len(batch) * max(durations[number] / speeds[speed] for number, speed in batch)


@given(DURATIONS, st.floats(1, 200), SPEEDS, st.integers(0, 99))
def test_an_epoch_has_each_utterance_once_in_batches_that_fit(durations, limit, speeds, epoch):
    plan = BatchPlan(durations, limit, 0, speeds)
    batches = plan.epoch(epoch)
    assert len(batches) == len(plan)
    assert sorted(np.concatenate(batches)[:, 0]) == list(range(len(durations)))
    assert all(len(b) == 1 or padded(b, durations, speeds) <= limit * (1 + 1e-9) for b in batches)


@given(DURATIONS, st.floats(1, 200), st.integers(0, 99))
def test_no_batch_needs_more_memory_than_those_of_the_dry_run(durations, limit, epoch):
    def costs(batches):
        shapes = [(len(b), max(durations[number] for number, _ in b)) for b in batches]
        return np.max([(n * length, n * length**2, length) for n, length in shapes], axis=0)

    plan = BatchPlan(durations, limit, 0)
    assert all(costs(plan.epoch(epoch)) <= costs(plan.most_demanding()) * (1 + 1e-9))


def test_the_dry_run_tries_the_longest_batch_as_well_as_the_fullest():
    durations = [1.9] * 107 + [38.7] * 5
    assert sorted(map(len, BatchPlan(durations, 204, 0).most_demanding())) == [5, 107]


def test_the_plan_depends_on_seed_and_epoch_alone_and_pads_little():
    durations, speeds = np.random.default_rng(0).gamma(4, 0.7, 900) + 0.5, (0.9, 1.0, 1.1)

    def listed(seed, epoch):
        return [batch.tolist() for batch in BatchPlan(durations, 30, seed, speeds).epoch(epoch)]

    assert listed(0, 3) == listed(0, 3)
    assert sorted(listed(0, 3)) not in (sorted(listed(0, 4)), sorted(listed(1, 3)))
    real = sum(durations[n] / speeds[s] for batch in listed(0, 0) for n, s in batch)
    assert 1 - real / sum(padded(batch, durations, speeds) for batch in listed(0, 0)) < 0.08
    assert {s for epoch in range(20) for batch in listed(0, epoch) for n, s in batch if n == 5} == {
        0,
        1,
        2,
    }


@given(DURATIONS, st.integers(1, 5), st.integers(1, 6), st.integers(0, 2000))
def test_any_ranks_share_the_same_step_and_read_no_other(durations, microbatches, ranks, step):
    examples = RowsAsBatches()
    loaded = examples.loaded

    def steps(size):
        epochs = Epochs(durations, 0, Batching(20, microbatches))
        return [step_after(StepLoader(epochs, examples, r, size), step) for r in range(size)]

    (alone,) = steps(1)
    assert len(loaded) == len(alone.microbatches)
    shared = [microbatch for part in steps(ranks) for microbatch in part.microbatches]
    assert sorted(shared, key=lambda microbatch: microbatch.index) == alone.microbatches
    assert sum(microbatch.share for microbatch in shared) == pytest.approx(1)


@given(DURATIONS, st.floats(1, 100))
def test_evaluation_batches_have_each_utterance_once(durations, limit):
    assert sorted(itertools.chain(*ordered_batches(durations, limit))) == list(
        range(len(durations))
    )


def test_prefetch_gives_an_error_in_its_place():
    items = prefetch(1 // n for n in (1, 1, 0))
    assert (next(items), next(items)) == (1, 1)
    with pytest.raises(ZeroDivisionError):
        next(items)


BATCHINGS = st.builds(Batching, st.floats(1, 200), st.integers(1, 4), SPEEDS)


@given(DURATIONS, st.lists(st.tuples(BATCHINGS, st.integers(0, 30)), min_size=1, max_size=4))
def test_changes_of_batching_repeat_no_utterance_and_leave_none_out(durations, periods):
    read, step, epochs = {}, 0, None
    for batching, length in [*periods, (periods[0][0], 90)]:
        epochs = epochs.rebatched(step, batching) if epochs else Epochs(durations, 0, batching)
        for completed in range(step, step := step + length):
            epoch, batches = epochs.next_step(completed)
            assert 0 < len(batches) <= batching.microbatches
            read.setdefault(epoch, []).extend(np.concatenate(batches)[:, 0].tolist())
            is_complete = len(read[epoch]) == len(durations)
            assert is_complete == (epochs.step_at_end_of(epoch + 1) == completed + 1)
    complete = epochs.locate(step)[0]
    assert complete > 0
    assert all(sorted(read[epoch]) == list(range(len(durations))) for epoch in range(complete))
