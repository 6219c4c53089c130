"""What counts as slow, on made-up times. A healthy step takes a second."""

from types import SimpleNamespace

import numpy as np
import pytest

from paddlespeech_ckpt.devices import spans
from paddlespeech_ckpt.distributed import ranks
from paddlespeech_ckpt.training.extensions.slowdown_notice import SlowdownNotice
from paddlespeech_ckpt.training.speed import stopwatch as parts
from paddlespeech_ckpt.training.speed.advice import Cures
from paddlespeech_ckpt.training.speed.rules import Cause, findings
from paddlespeech_ckpt.training.speed.stopwatch import StepTimes, Stopwatch, Timeline


def step(pace=1.0, data=0.0, saves=0.0, waits=0.0, validation=0.0, padding=5, batches=1):
    seconds = {
        parts.DATA: data,
        parts.FORWARD: 0.3 * pace,
        parts.BACKWARD: 0.6 * pace,
        parts.OPTIMIZER: 0.1 * min(pace, 1),
        parts.RANKS: waits,
        parts.SAVES: saves,
    }
    if validation:
        seconds[parts.EXTENSION + "validation"] = validation
    return StepTimes(seconds, {"frames": 100, "padding": padding, "batches": batches})


def causes(*by_rank):
    return [finding.cause for finding in findings(Timeline.of(by_rank))]


def test_time_goes_to_the_innermost_part(monkeypatch):
    clock = SimpleNamespace(now=0, perf_counter=lambda: clock.now)
    monkeypatch.setattr(parts, "time", clock)
    stopwatch = Stopwatch()
    with spans.listening(stopwatch):
        with spans.span("read"):
            clock.now += 1
            with spans.span("ranks"):
                clock.now += 2
        with spans.span("forward"), spans.span("a range of the model's own"):
            clock.now += 4
        with pytest.raises(MemoryError), spans.span("backward"):
            raise MemoryError
        with spans.span("extension mine"):
            clock.now += 8
            first = stopwatch.lap()
            clock.now += 16
    spent = {part: seconds for part, seconds in first.seconds.items() if seconds}
    assert spent == {parts.DATA: 1, parts.RANKS: 2, parts.FORWARD: 4, "extension mine": 8}
    assert sum(stopwatch.lap().seconds.values()) == 16


@pytest.mark.parametrize(
    ("steps", "cause", "share"),
    [
        ([step(data=1)] * 10, Cause.DATA, 1 / 2),
        ([step(), step(), step(), step(data=4)] * 3, Cause.DATA, 1 / 2),
        ([step(), step(saves=1)] * 5, Cause.SAVES, 1 / 3),
        ([step(padding=50)] * 10, Cause.PADDING, 0.45),
        ([step(), step(validation=2)] * 5, Cause.EXTENSION, 1 / 2),
        ([step(waits=1)] * 10, Cause.SMALL_STEPS, 0.55),
    ],
)
def test_each_cause_is_found_alone_with_its_share(steps, cause, share):
    (finding,) = findings(Timeline.of([steps]))
    assert (finding.cause, finding.share) == (cause, pytest.approx(share))


def test_one_stall_is_no_cause():
    assert not causes([step(data=50), step(saves=50), step(validation=50), *[step()] * 7])
    assert not causes([step(data=50)])


def test_ranks_that_wait_for_another_do_not_get_the_blame():
    waiting = [step(waits=1.8)] * 10
    for slow, cause in (
        (step(pace=3), Cause.SLOW_RANK),
        (step(pace=3, batches=3), Cause.UNEVEN_RANKS),
        (step(data=1.8), Cause.DATA),
    ):
        (finding,) = findings(Timeline.of([waiting, waiting, [slow] * 10, waiting]))
        assert (finding.cause, finding.rank) == (cause, 2)
        assert finding.share == pytest.approx(1.8 / 2.8)
    assert causes([step(saves=1.8)] * 10, waiting) == [Cause.SAVES]


def test_a_slow_rank_shows_although_the_others_wait_inside_their_backward_pass():
    waiting = StepTimes({parts.FORWARD: 0.3, parts.BACKWARD: 1.5, parts.OPTIMIZER: 0.1}, {})
    slow = StepTimes({parts.FORWARD: 0.6, parts.BACKWARD: 1.2, parts.OPTIMIZER: 0.1}, {})
    (finding,) = findings(Timeline.of([[waiting] * 10, [slow] * 10]))
    assert (finding.cause, finding.rank, finding.ratio) == (Cause.SLOW_RANK, 1, 2)


def test_ranks_that_are_slow_in_turn_are_healthy():
    paces = np.random.default_rng(0).lognormal(0, 0.5, (200, 4))
    by_rank = [
        [step(row[rank], waits=0.9 * (row.max() - row[rank])) for row in paces] for rank in range(4)
    ]
    assert not causes(*by_rank)


def notices(caplog, steps):
    notice = SlowdownNotice(Cures())
    for times in steps:
        notice.add(times)
    return caplog.messages


def test_an_ordinary_run_names_each_wait_once(caplog):
    steps = [step(data=1, padding=90)] * 300 + [step(), step(saves=5)] * 300
    data, saves = notices(caplog, steps)
    assert data.startswith("training waits for data 50% of the time. ")
    assert saves.startswith("training waits for saves ")


def test_a_store_that_slows_down_late_in_a_run_is_noticed(caplog):
    assert len(notices(caplog, [step(10)] * 6000 + [step(10, data=100)] * 150)) == 1


@pytest.mark.parametrize(
    "steps",
    [
        [step(data=20)] * 10 + [step()] * 100,
        [step(0.01, data=0.02)] * 1000,
        [step()] * 50 + [step(data=600)] + [step()] * 50,
        [step(5, data=0.3, saves=0.3)] * 500,
    ],
    ids=["a slow start", "a tiny run", "one stall", "a busy machine"],
)
def test_an_ordinary_run_is_silent(caplog, steps):
    assert not notices(caplog, steps)


def test_the_ranks_exchange_their_times_only_now_and_then(caplog, monkeypatch):
    exchanged = []
    monkeypatch.setattr(ranks, "gather", lambda steps: exchanged.append(len(steps)) or [steps])
    notices(caplog, [step(0.125)] * 500)
    assert exchanged[0] == 10
    assert min(exchanged[1:]) >= 120
