"""Three folders and one mirror go through starts, kills, outages and lost disks, in any order.

Two folders run one experiment, and the third another. Each step's loss is unique, and its last
digit names the experiment, so a checkpoint shows who trained it. A stranger has the first
experiment's keys, but has trained a run of its own.
"""

import itertools
import os
import random
import shutil
from collections import Counter
from contextlib import ExitStack, suppress

import pytest

from paddlespeech_ckpt.checkpoint import folder
from paddlespeech_ckpt.checkpoint.mirror.lineage import Lineage
from paddlespeech_ckpt.checkpoint.mirror.ownership import NotOurMirror
from paddlespeech_ckpt.checkpoint.store import step_of
from paddlespeech_ckpt.errors import RunError
from paddlespeech_ckpt.storage import StoreError
from tests.support.mirrored_runs import Node, losses_in, outage
from tests.support.runs import contents

RATES = {"a": 1, "b": 1, "c": 2}
SIBLINGS = {"a": "b", "b": "a", "c": "a"}


_STATES = {}  # by the names and bytes of a checkpoint's files


def state_of(checkpoint):
    """Verifying the same bytes again after every action would take a third of the test's time."""
    files = frozenset((path.name, path.read_bytes()) for path in checkpoint.iterdir())
    if files not in _STATES:
        _STATES[files] = losses_in(folder.read(checkpoint))
    return _STATES[files]


def states_in(run):
    manifests = sorted(run.glob("checkpoints/step_*/manifest.json"))
    return [state_of(path.parent) for path in manifests]


def newest_step(run):
    manifests = run.glob("checkpoints/step_*/manifest.json")
    return max((step_of(path.parent) for path in manifests), default=0)


class World:
    def __init__(self, root, seed, may_go_back):
        self.rng, self.mirror = random.Random(seed), root / "mirror"
        self.nodes = {name: Node(root / name, self.mirror, rate) for name, rate in RATES.items()}
        Node(root / "stranger", root / "other mirror").start().train(3)
        self.stranger = Node(root / "stranger", self.mirror)
        self.planned = []  # actions that have to follow each other, each with its folder's name
        self.running = set()
        self.outage = None
        self.seen = Counter()
        self.given_up = 0  # the highest step from which a run has gone back on purpose
        self.numbers = itertools.count(1)
        self.weights = {
            self.start: 4,
            self.train: 6,
            self.upload: 6,
            self.kill: 1,
            self.lose_disk: 1,
            self.switch_outage: 1,
            self.intrude: 1,
            self.plan_a_takeover: 1,
            self.plan_a_blind_start: 1,
            self.go_back: int(may_go_back),
        }

    @property
    def mirrored(self):
        return self.mirror.with_name("away") if self.outage else self.mirror

    def act(self):
        if self.planned:
            action, name = self.planned.pop(0)
        else:
            (action,) = self.rng.choices(list(self.weights), list(self.weights.values()))
            name = None
        needs_process = action in (self.train, self.upload, self.go_back)
        names = self.running if needs_process else self.nodes
        names = sorted(other for other in names if name in (None, other))
        if names:
            before = newest_step(self.mirrored)
            node = self.nodes[name := self.rng.choice(names)]
            action(name)
            self.assert_no_step_is_given_up(before, newest_step(self.mirrored))
            assert {loss % 10 for state in states_in(node.run) for loss in state} <= {node.rate}

    def turn_of(self, name):
        return [(self.start, name), (self.train, name), (self.upload, name)]

    def plan_a_takeover(self, name):
        """Another folder takes the mirror while this one's process is still alive."""
        self.planned = [*self.turn_of(name), *self.turn_of(SIBLINGS[name])]
        self.planned.append((self.upload, name))

    def plan_a_blind_start(self, name):
        """The folder falls behind the mirror, and then starts while that cannot be read."""
        self.planned = [*self.turn_of(name), *self.turn_of(SIBLINGS[name])]
        self.planned += [(self.switch_outage, name), (self.start, name), (self.switch_outage, name)]
        self.planned.append((self.upload, name))

    def intrude(self, name):
        if (self.mirror / "mirror.json").exists():
            with pytest.raises(NotOurMirror, match="another run"):
                self.stranger.start()

    def assert_no_step_is_given_up(self, before, after):
        assert after >= before or before <= self.given_up

    def start(self, name):
        node = self.nodes[name]
        self.running.discard(name)
        files = contents(node.run), contents(self.mirrored)
        own = newest_step(node.run)
        reachable = 0 if self.outage else newest_step(self.mirror)
        try:
            node.start()
        except (NotOurMirror, RunError) as error:
            assert (contents(node.run), contents(self.mirrored)) == files
            if isinstance(error, RunError):
                assert self.outage
                assert not own
            else:  # Only the other experiment's mirror is refused.
                assert f'"optimizer.lr": {node.rate}.0' not in self.lineage()
            self.seen["refused"] += 1
            return
        self.running.add(name)
        self.assert_no_step_is_given_up(max(own, reachable), len(node.losses))
        assert len(node.curve_at_start) >= len(node.losses) or self.given_up
        self.seen["downloaded"] += len(node.losses) > own
        self.seen["kept its own"] += own > reachable > 0

    def lineage(self):
        return (self.mirror / "mirror.json").read_text()

    def train(self, name):
        node = self.nodes[name]
        for _ in range(self.rng.randint(1, 3)):
            node.train(self.rng.randrange(9) * 10**6 + next(self.numbers) * 10 + node.rate)

    def upload(self, name):
        node = self.nodes[name]
        starts = Lineage.of_run(self.mirrored).starts
        with suppress(StoreError, NotOurMirror):
            node.upload(self.rng.choice([10**6, self.rng.randrange(25)]))
            if node.was_killed:
                self.running.remove(name)
            else:
                assert states_in(self.mirror)[-1:] == states_in(node.run)[-1:]
                self.seen["uploaded"] += 1
        assert set(starts) <= set(Lineage.of_run(self.mirrored).starts), "a start is forgotten"

    def go_back(self, name):
        node = self.nodes[name]
        self.given_up = max(self.given_up, len(node.losses), newest_step(self.mirrored))
        node.go_on_from(self.rng.choice([[], *states_in(node.run)]))

    def kill(self, name):
        self.running.discard(name)

    def lose_disk(self, name):
        self.running.discard(name)
        shutil.rmtree(self.nodes[name].run, ignore_errors=True)

    def switch_outage(self, name=None):
        if self.outage:
            self.outage.close()
            self.outage = None
        else:
            self.outage = ExitStack()
            self.outage.enter_context(outage(self.mirror))


@pytest.mark.parametrize("may_go_back", [False, True])
def test_no_run_gets_other_weights_and_no_step_is_given_up(tmp_path, monkeypatch, may_go_back):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # No machine crashes here.
    seen = Counter()
    for seed in range(int(os.environ.get("MIRROR_SEEDS", 15))):
        (tmp_path / str(seed)).mkdir()
        world = World(tmp_path / str(seed), seed, may_go_back)
        for _ in range(50):
            world.act()
        seen += world.seen
    assert min(seen[name] for name in ("refused", "downloaded", "kept its own", "uploaded")) > 5
