"""The plan for shards and weighted sources, and the evenness of steps."""

import itertools
from collections import Counter

import numpy as np
import pytest
import xxhash
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlespeech_ckpt.data.batching.epochs import Epochs
from paddlespeech_ckpt.data.batching.plan import Batching, BatchPlan, cost_of

SPEEDS = (0.9, 1.0, 1.1)
LENGTHS = (np.random.default_rng(0).beta(2, 2, 30_000) * 29 + 1).astype(np.float32)
DURATIONS = st.builds(
    lambda count, power: LENGTHS[:count] ** power, st.integers(1, 300), st.sampled_from([0, 1])
)
BATCHINGS = st.builds(
    Batching, st.floats(1, 200), st.integers(1, 4), st.sampled_from([(1.0,), SPEEDS])
)


def windowed(durations, batching, sources=None, seed=0):
    return Epochs(durations, seed, batching, sources=sources or [(len(durations), 1)])


def steps_of(epochs, epoch):
    first = epochs.step_at_end_of(epoch)
    return [epochs.next_step(first + n)[1] for n in range(epochs.steps_per_epoch)]


def numbers_in(steps):
    return [number for step in steps for rows in step for number in rows[:, 0].tolist()]


def longest(rows, durations=LENGTHS, speeds=SPEEDS):
    return (durations[rows[:, 0]] / np.take(speeds, rows[:, 1])).max()


@settings(max_examples=40)
@given(DURATIONS, BATCHINGS, st.integers(0, 1000))
def test_an_epoch_has_each_utterance_once_in_batches_that_fit(durations, batching, epoch):
    epochs = windowed(durations, batching)
    steps = steps_of(epochs, epoch)
    assert sorted(numbers_in(steps)) == list(range(len(durations)))
    assert all(steps)
    for rows in itertools.chain(*steps, epochs.plan.most_demanding()):
        padded = len(rows) * longest(rows, durations, batching.speeds)
        assert len(rows) == 1 or padded <= batching.batch_seconds * 1.00001


@settings(max_examples=25)
@given(DURATIONS, st.lists(st.tuples(BATCHINGS, st.integers(0, 30)), min_size=2, max_size=3))
def test_changes_of_batching_repeat_no_utterance_and_leave_none_out(durations, changes):
    read, step, epochs = {}, 0, None
    for batching, length in changes:
        sources = [(len(durations), 2)]
        epochs = (
            epochs.rebatched(step, batching) if epochs else windowed(durations, batching, sources)
        )
        if (batching, length) == changes[-1]:
            length = epochs.step_at_end_of(epochs.locate(step)[0] + 1) - step
        for completed in range(step, step := step + length):
            epoch, batches = epochs.next_step(completed)
            read.setdefault(epoch, []).extend(numbers_in([batches]))
    assert all(sorted(numbers) == list(range(2 * len(durations))) for numbers in read.values())


def test_batches_are_full_and_a_rank_reads_long_runs():
    epochs = windowed(LENGTHS, Batching(200, 4, SPEEDS))
    steps = steps_of(epochs, 0)
    batches = list(itertools.chain(*steps))
    padded = np.array([len(rows) * longest(rows) for rows in batches])
    real = sum((LENGTHS[rows[:, 0]] / np.take(SPEEDS, rows[:, 1])).sum() for rows in batches)
    assert padded.mean() > 0.87 * 200
    assert real > 0.96 * padded.sum()
    assert len(batches) < 1.005 * 4 * len(steps), "a step rarely has a further batch"
    _, stretch = next(epochs.periods(0))
    own = np.sort(numbers_in([step[2:3] for step in stretch]))
    assert len(own) > 300
    assert (np.diff(own) > 1).sum() < 16


def test_batches_differ_between_epochs_and_seeds():
    def mates(seed, epoch):
        steps = steps_of(windowed(LENGTHS[:3000], Batching(200, 2), seed=seed), epoch)
        return {frozenset(rows[:, 0].tolist()) for step in steps for rows in step}

    assert mates(0, 1) == mates(0, 1)
    assert not mates(0, 1) & (mates(0, 2) | mates(1, 1))


def test_weights_repeat_a_source_or_go_through_it_in_turns():
    epochs = windowed(LENGTHS[:3000], Batching(60, 2), [(1000, 2.5), (1000, 1), (1000, 0.25)])
    read = [numbers_in(steps_of(epochs, epoch)) for epoch in range(4)]
    assert len(set(read[0])) == len(read[0]), "a repeat has a number of its own"
    shares = Counter(number % 3000 // 1000 for number in read[0])
    assert [shares[n] for n in range(3)] == pytest.approx([2500, 1000, 250], rel=0.05)
    times = np.bincount(np.concatenate(read) % 3000).reshape(3, 1000)
    assert np.median(times, axis=1).tolist() == [10, 4, 1]
    assert (times[2] == 1).mean() > 0.97


def waiting(epochs):
    """The share of time for which ranks wait for the slowest one."""
    costs = [[cost_of(len(rows), longest(rows)) for rows in step] for step in steps_of(epochs, 0)]
    return 1 - sum(map(np.mean, costs)) / sum(map(max, costs))


def test_the_batches_of_a_step_cost_about_the_same():
    batching, durations = Batching(200, 8, SPEEDS), LENGTHS[:10_000]
    assert waiting(Epochs(durations, 0, batching)) > 0.07
    assert waiting(Epochs(durations, 0, batching, even_steps=True)) < 0.01
    assert waiting(windowed(durations, batching)) < 0.04


@pytest.mark.parametrize(("microbatches", "even_steps"), [(3, False), (1, True), (3, True)])
def test_even_steps_only_regroup_the_batches_of_stored_runs(microbatches, even_steps):
    epochs = Epochs(LENGTHS[:500], 0, Batching(60, microbatches), even_steps=even_steps)
    now = [rows.tolist() for step in steps_of(epochs, 1) for rows in step]
    then = [rows.tolist() for rows in BatchPlan(LENGTHS[:500], 60, 0).epoch(1)]
    assert sorted(now) == sorted(then)
    assert (now == then) == (microbatches == 1 or not even_steps)


def test_the_plans_are_those_of_stored_runs():
    durations = 1 + np.arange(3000, dtype=np.float32) * 37 % 101 / 8
    batching = Batching(60, 3, SPEEDS)
    plans = [
        Epochs(durations, 5, batching, even_steps=True),
        windowed(durations, batching, [(1000, 1.5), (2000, 1)], seed=5),
    ]
    listed = [[[rows.tolist() for rows in step] for step in steps_of(plan, 2)] for plan in plans]
    assert [xxhash.xxh32_hexdigest(str(steps).encode()) for steps in listed] == [
        "0a23aa15",
        "3407cc8c",
    ]
