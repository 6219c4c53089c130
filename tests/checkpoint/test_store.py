import contextlib
import math
import os
import shutil
import tempfile
from collections import deque
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

from paddlespeech_ckpt.checkpoint import folder
from paddlespeech_ckpt.checkpoint.average import average
from paddlespeech_ckpt.checkpoint.folder import Checkpoint, Record
from paddlespeech_ckpt.checkpoint.maintenance import surplus
from paddlespeech_ckpt.checkpoint.retention import Retention
from paddlespeech_ckpt.checkpoint.store import Store
from paddlespeech_ckpt.errors import DamageError, InputError
from tests.support.runs import flip_bit, read_jsonl, saved_steps


def checkpoint(step, loss=None):
    state = {"main_params": {"w": np.full(3, step, "float32")}}
    return Checkpoint.of(Record(step, step // 4, {} if loss is None else {"loss": loss}), state)


def filled(run, steps=(1, 2, 3)):
    store = Store(run)
    for step in steps:
        store.commit(checkpoint(step))
    return store


def test_state_of_every_kind_comes_back_as_it_was(tmp_path):
    state = {
        "numbers": [1, 2**80, 0.1, math.inf, True, None, np.float32(0.1), np.int8(3)],
        "$odd keys": {1: "a", (2, 3): b"\xff", "path": Path("a/b")},
        "containers": ({1, 2}, deque([1], 5), [()], "文"),
    }
    arrays = {
        "view": np.arange(6).reshape(2, 3).T,
        "scalar": np.array(2.5),
        "empty": np.zeros((0, 2)),
    }
    folder.write(
        tmp_path / "c", Checkpoint.of(Record(1, 0), state | arrays, {"tokens.txt": b"a\n"})
    )
    read = folder.read(tmp_path / "c")
    assert repr({key: read.state()[key] for key in state}) == repr(state)
    for name, array in arrays.items():
        np.testing.assert_array_equal(read.state()[name], array, strict=True)
    assert read.files == {"tokens.txt": b"a\n"}


def test_what_would_need_a_pickle_is_refused_by_its_path():
    with pytest.raises(InputError, match="'a/0', a object"):
        Checkpoint.of(Record(1, 0), {"a": [object()]})


def test_everything_is_synced_before_the_rename_and_the_parent_after(tmp_path):
    synced = []
    with mock.patch.object(
        folder, "fsync", lambda path: synced.append((path, (tmp_path / "c").exists()))
    ):
        folder.write(tmp_path / "c", checkpoint(1))
    assert {path.name for path, visible in synced if not visible} >= set(os.listdir(tmp_path / "c"))
    assert synced[-1] == (tmp_path, True)


def test_files_are_as_readable_as_the_umask_allows(tmp_path):
    folder.write(tmp_path / "c", checkpoint(1))
    assert len({path.stat().st_mode for path in (tmp_path / "c").iterdir()}) == 1


@pytest.mark.parametrize("content", [None, b"", b'{"path": "step_000', b"\xff\x00"])
def test_the_index_is_rebuilt_from_the_folders(out, content):
    index = filled(out).path / "records.jsonl"
    whole = read_jsonl(index)
    assert [(row["path"], row["iteration"]) for row in whole][-1] == ("step_00000003", 3)
    index.unlink() if content is None else index.write_bytes(content)
    assert Store(out).resume_point().record.iteration == 3
    assert read_jsonl(index) == whole


def test_vanished_checkpoints_are_no_fresh_start(out):
    for path in filled(out).folders():
        shutil.rmtree(path)
    with pytest.raises(InputError, match="none of them is there"):
        Store(out).resume_point()


def test_a_crash_while_a_step_is_replaced_keeps_the_old_one(out):
    last = filled(out).folders()[-1]
    last.rename(folder.replaced_path(last))
    with Store(out).owned():
        assert saved_steps(out) == [1, 2, 3]


def test_pruning_never_removes_the_only_good_checkpoint(out):
    store = filled(out)
    for path in store.folders()[1:]:
        flip_bit(path / folder.WEIGHTS)
    assert surplus(store, Retention(latest=1)) == []


@given(name=st.sampled_from([folder.MANIFEST, folder.WEIGHTS]), data=st.data())
def test_any_change_of_any_byte_is_noticed(name, data):
    with tempfile.TemporaryDirectory() as scratch:
        folder.write(path := Path(scratch, "c"), original := checkpoint(7))
        content = (path / name).read_bytes()
        at = data.draw(st.integers(0, len(content) - 1))
        (path / name).write_bytes(content[:at] + data.draw(st.binary()) + content[at + 1 :])
        with contextlib.suppress(InputError):  # white space in the manifest may change
            read = folder.read(path)
            assert (read.record, repr(read.state())) == (original.record, repr(original.state()))


@pytest.mark.parametrize(
    "text",
    ["[]", "1", '{"format_version": "1"}', '{"format_version": 1}', "[" * 10**5],
    ids=range(5),
)
def test_a_manifest_of_another_shape_is_damage(tmp_path, text):
    (tmp_path / folder.MANIFEST).write_text(text)
    with pytest.raises(DamageError):
        folder.read(tmp_path)


def test_the_average_is_the_mean_and_counters_come_from_the_last(tmp_path):
    weights = np.random.default_rng(0).normal(size=(3, 5)).astype("float32")
    for step, w in enumerate(weights):
        state = {"main_params": {"w": w, "count": np.array(step)}, "main_optimizer": {"m": w}}
        folder.write(tmp_path / str(step), Checkpoint.of(Record(step, 0), state))
    state = average([tmp_path / str(step) for step in range(3)]).state()
    assert list(state) == ["main_params"]
    np.testing.assert_allclose(state["main_params"]["w"], weights.mean(0), rtol=1e-6)
    assert state["main_params"]["count"] == 2


class Crash(BaseException):
    pass


class StoreAgainstAModel(RuleBasedStateMachine):
    """The model is a dict of the steps that must be there, and the rule written out plainly."""

    def __init__(self):
        super().__init__()
        self.scratch = tempfile.TemporaryDirectory()
        self.run = Path(self.scratch.name)
        self.losses, self.step, self.latest, self.best = {}, 0, 2, 1

    def teardown(self):
        self.scratch.cleanup()

    def wanted(self, losses):
        scored = [step for step in losses if not math.isnan(losses[step])]
        best = sorted(scored, key=lambda step: (losses[step], -step))[: self.best]
        return {*sorted(losses)[-self.latest :], *best, *(s for s in losses if s % 5 == 0)}

    @rule(latest=st.integers(1, 3), best=st.integers(0, 2))
    def change_the_limits(self, latest, best):
        self.latest, self.best = latest, best

    @rule(loss=st.sampled_from([0.1, 0.2, 0.3, math.nan]), crash_at=st.none() | st.integers(0, 9))
    def save_and_restart(self, loss, crash_at):
        self.step += 1
        all_losses = self.losses | {self.step: loss}
        with contextlib.suppress(Crash), crashing(crash_at):
            Store(self.run).commit(checkpoint(self.step, loss))
            Store(self.run).prune(
                Retention(self.latest, self.best, "loss", "min", (5, "iteration"))
            )
            assert set(saved_steps(self.run)) == self.wanted(all_losses)
        with (store := Store(self.run)).owned():
            found, present = store.resume_point(), saved_steps(self.run)
        reached = all_losses if self.step in present else self.losses
        assert self.wanted(reached) <= set(present) <= set(reached)
        assert not list(self.run.rglob(".partial*"))
        if reached:
            assert found.state()["main_params"]["w"][0] == max(reached)
            assert [row["iteration"] for row in read_jsonl(store.path / "records.jsonl")] == present
        self.losses = {step: reached[step] for step in present}
        self.step = max(present, default=0)


@contextlib.contextmanager
def crashing(after):
    """After so many changes to the disk, every further one fails, so nothing is tidied up."""
    calls = []

    def guard(original):
        def guarded(*args, **kwargs):
            calls.append(original)
            if after is not None and len(calls) > after:
                raise Crash
            return original(*args, **kwargs)

        return guarded

    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch("os.fsync"))
        for name in ("rename", "replace", "unlink", "rmdir", "chmod"):
            stack.enter_context(mock.patch.object(os, name, guard(getattr(os, name))))
        yield


TestStoreAgainstAModel = StoreAgainstAModel.TestCase
TestStoreAgainstAModel.settings = settings(max_examples=15, stateful_step_count=15)
