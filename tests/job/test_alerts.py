import json
import signal
import threading

import pytest

from tests.support import loopback, runs
from tests.support.faults import (
    NanLoss,
    Raise,
    Signal,
    at_step,
)
from tests.support.processes import command, on_ranks

SECRET = "T0P5ECRET"


class Hook(loopback.QuietHandler):
    def do_POST(self):
        self.server.texts.append(
            json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"]
        )
        self.server.may_answer.wait()
        self.send_response(self.server.status)
        self.end_headers()


@pytest.fixture
def hook(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.delenv("PADDLESPEECH_CKPT_WEBHOOK_SERVICE", raising=False)
    with loopback.serve(Hook) as server:
        server.texts, server.status, server.may_answer = [], 200, threading.Event()
        server.may_answer.set()
        server.env = {"PADDLESPEECH_CKPT_WEBHOOK": f"{server.address}/{SECRET}", "no_proxy": "*"}
        yield server
        server.may_answer.set()


def test_preemption_failure_and_finish_are_announced_without_pinging(recipe, tmp_path, hook):
    out = tmp_path / "<!channel> @here"
    runs.train(recipe, out, env=hook.env, faults=[at_step(6, Signal(signal.SIGTERM))]).expect(75)
    runs.train(recipe, out, env=hook.env, faults=[at_step(8, Raise(KeyError("<@U1>")))]).expect(1)
    runs.train(recipe, out, env=hook.env).expect(0)
    stopped, failed, finished = hook.texts
    assert "at step 6 was stopped" in stopped
    assert "at step 7 has failed on rank 0" in failed
    assert "at step 12 has finished\nBest dev/loss: " in finished
    assert all("channel" in text and "<" not in text and "@here" not in text for text in hook.texts)


@pytest.mark.parametrize("trouble", ["HTTP 500", "silence"])
def test_a_broken_webhook_harms_nothing_and_its_url_stays_secret(recipe, out, hook, trouble):
    hook.status = 500
    if trouble == "silence":
        hook.may_answer.clear()
    ended = runs.train(recipe, out, "train.stop=1 step", env=hook.env).expect(0)
    assert "the alert was not delivered" in ended.stderr
    assert SECRET not in ended.stderr + ended.stdout + str(runs.contents(out))


def test_a_failure_on_another_rank_is_announced_by_that_rank(recipe, out, hook, monkeypatch):
    monkeypatch.setenv(*next(iter(hook.env.items())))
    faults = {1: [at_step(2, Raise(KeyError("here")))]}
    on_ranks(2, command, *runs.train_arguments(recipe, out), faults=faults)
    assert any("has failed on rank 1: 'here'" in text for text in hook.texts)


def test_rollbacks_are_bounded_and_announced(recipe, out, hook):
    options = ("train.max_skipped=2", "train.max_rollbacks=2")
    runs.train(recipe, out, *options, faults=[NanLoss({8, 9})], env=hook.env).expect(1)
    assert ["rolls back to step 6" in text for text in hook.texts] == [True, True, False]
    assert "0.25 times the learning rate" in hook.texts[1]
