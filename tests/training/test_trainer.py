import math
import re
import time

import numpy as np
import paddle
import pytest
from hypothesis import given
from hypothesis import strategies as st

import paddlespeech_ckpt as psc
from paddlespeech_ckpt import Extension, Trainer, make_extension, report
from tests.support import runs
from tests.support.scripts import Net, batches, make_updater, weights


def steps_of(trigger, stop=(12, "iteration"), updater=None, values=()):
    """The steps on which `trigger` fires, while "m" is reported with one of `values` a step."""
    fired, values = [], iter(values)
    trainer = Trainer(updater or make_updater(), stop)
    trainer.extend(
        lambda t: report("m", next(values, None)), "measure", priority=psc.PRIORITY_WRITER
    )
    trainer.extend(lambda t: fired.append(t.updater.state.iteration), "note", trigger)
    trainer.run()
    return fired


@pytest.mark.parametrize("shape", [(), (1,)])
def test_the_default_step_equals_a_bare_loop(shape):
    updater = make_updater(model=Net(0, shape), rate=0.01)
    model = Net(dropout=0)
    model.set_state_dict(updater.model.state_dict())
    optimizer = paddle.optimizer.Adam(0.01, parameters=model.parameters())
    for batch in batches() * 2:
        model(*batch).backward()
        optimizer.step()
        optimizer.clear_grad()
    trainer = Trainer(updater, (2, "epoch"))
    assert trainer.is_before_training
    trainer.run()
    assert weights(updater) == [p.numpy().tobytes() for p in model.parameters()]
    assert (updater.state, trainer.is_before_training) == (psc.UpdaterState(8, 2), False)
    with pytest.raises(RuntimeError, match="runs once"):
        trainer.run()


@pytest.mark.parametrize(
    ("trigger", "steps"),
    [
        ((5, "iteration"), [5, 10]),
        ((1, "epoch"), [4, 8, 12]),
        (psc.IntervalTrigger(2, "epoch"), [8]),
        (psc.LimitTrigger(11, "iteration"), [11, 12]),
        (lambda trainer: trainer.updater.state.iteration == 3, [3]),
        (psc.get_trigger(None), []),
    ],
)
def test_triggers(trigger, steps):
    assert steps_of(trigger) == steps


def test_triggers_on_a_metric():
    values = [3, math.nan, 2, None, 2, 1, 5, 5, 5, 0]
    assert steps_of(psc.BestValueTrigger("m"), values=values) == [1, 3, 6, 10]
    assert steps_of(psc.BestValueTrigger("m", "max"), values=values) == [1, 7]
    assert steps_of(None, psc.EarlyStoppingTrigger("m", 3), values=values)[-1] == 9
    assert (
        steps_of(None, psc.EarlyStoppingTrigger("m", 3, limit=(1, "epoch")), values=values)[-1] == 4
    )


def test_the_time_trigger_follows_the_training_clock(monkeypatch):
    updater = make_updater()
    monkeypatch.setattr(time, "monotonic", lambda: 100 + 4.0 * updater.state.iteration)
    assert steps_of(psc.TimeTrigger(10), updater=updater) == [3, 5, 8, 10]


@pytest.mark.parametrize("trigger", [(0, "epoch"), (1, "step")])
def test_a_wrong_trigger_is_a_value_error(trigger):
    with pytest.raises(ValueError, match="trigger"):
        Trainer(make_updater(), trigger)


class Unsized:
    def __iter__(self):
        return iter(batches(3))


def test_a_loader_without_a_length_has_epochs_too():
    assert steps_of((1, "epoch"), (2, "epoch"), make_updater(Unsized())) == [3, 6]
    with pytest.raises(ValueError, match="generator"):
        steps_of(None, updater=make_updater(iter(batches())))


def test_names_and_priorities():
    calls = []

    class Named(Extension):
        def __call__(self, trainer):
            calls.append("class")

        def method(self, trainer):
            calls.append("method")

    @make_extension(default_name="made", priority=psc.PRIORITY_EDITOR)
    def decorated(trainer):
        calls.append("made")

    first = Named()
    trainer = Trainer(make_updater(), (1, "iteration"), extensions=[first, Named(), decorated])
    trainer.extend(first.method, priority=psc.PRIORITY_WRITER)
    trainer.extend(make_extension(priority=0)(first.method))
    assert list(trainer.extensions) == ["Named", "Named_1", "made", "method", "method_1"]
    assert trainer.get_extension("Named") is first
    for wrong in (
        lambda: trainer.get_extension("x"),
        lambda: trainer.extend(first, "training"),
        lambda: trainer.extend(object()),
    ):
        with pytest.raises(ValueError, match="name"):
            wrong()
    trainer.run()
    assert calls == ["method", "made", "class", "class", "method"]


@pytest.mark.parametrize("error", [KeyError("first"), KeyboardInterrupt(), None])
def test_every_hook_runs_whatever_the_others_raise(error):
    calls = []

    def failing(name):
        def hook(trainer, *details):
            calls.append((name, *details[:1]))
            raise OSError(name)

        return hook

    def step(trainer):
        if error:
            raise error

    hooks = [
        make_extension(finalizer=failing(f"end {n}"), on_error=failing(f"error {n}"))(step)
        for n in "ab"
    ]
    with pytest.raises(type(error or OSError())) as caught:
        Trainer(make_updater(), (1, "iteration"), extensions=hooks).run()
    assert caught.value is error or str(caught.value) == "end a"
    assert calls == [("error a", error), ("error b", error)] * bool(error) + [
        ("end a",),
        ("end b",),
    ]


def test_the_evaluator_reports_means_without_dropout_each_epoch(tmp_path):
    updater = make_updater()
    trainer = Trainer(updater, (2, "epoch"), extensions=[psc.VisualDL(tmp_path)])
    trainer.extend(psc.StandardEvaluator(updater.model, batches()))
    trainer.extend(lambda t: report("broken", math.nan), priority=psc.PRIORITY_WRITER)
    trainer.run()
    assert updater.model.training
    updater.model.eval()
    expected = np.mean([float(updater.model(*batch)) for batch in batches()])
    points = runs.curve(tmp_path, "eval/loss")
    assert [point.id for point in points] == [4, 8]
    assert points[-1].value == pytest.approx(expected)
    assert b"broken" not in next(tmp_path.iterdir()).read_bytes()


def test_the_log_line_is_paddlespeechs(caplog):
    class Talking(psc.StandardUpdater):
        def update_core(self, batch):
            self.msg = "Rank: 0, loss: 2.364167"

    for kind in (psc.StandardUpdater, Talking):
        Trainer(make_updater(kind=kind), (3, "epoch")).run()
        assert re.fullmatch(
            r"iter: 12/12, Rank: 0, loss: \d\.\d{6}, avg_reader_cost: \d\.\d{5} sec, "
            r"avg_batch_cost: \d\.\d{5} sec, avg_samples: 4, avg_ips: \d+\.\d{5} sequences/sec, "
            r"max_mem_resident: \d+ MB",
            caplog.messages[-1],
        )


def test_scopes_nest_and_reports_outside_them_vanish():
    outer, inner = {}, {}
    report("lost", 0)
    with psc.scope(outer):
        with psc.scope(inner):
            report("a", 1)
        report("b", 2)
        assert psc.get_observations() is outer
    assert (outer, inner, psc.get_observations()) == ({"b": 2}, {"a": 1}, None)


@given(st.lists(st.tuples(st.floats(-1e3, 1e3), st.floats(0.1, 10)), min_size=1))
def test_summaries_agree_with_numpy(pairs):
    summary = psc.DictSummary()
    for pair in pairs:
        summary.add({"x": pair, "text": "ignored"})
    values, shares = np.transpose(pairs)
    mean = np.average(values, weights=shares)
    deviation = np.average((values - mean) ** 2, weights=shares) ** 0.5
    assert summary.make_statistics() == pytest.approx({"x": mean, "x.std": deviation}, abs=1e-4)
