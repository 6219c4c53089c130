"""Uploading and restoring, on small checkpoints and a folder."""

import os
import shutil
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddlespeech_ckpt.checkpoint import folder
from paddlespeech_ckpt.checkpoint.folder import Checkpoint, Record
from paddlespeech_ckpt.checkpoint.mirror import Mirror
from paddlespeech_ckpt.checkpoint.mirror.contents import Contents, NotOurMirror
from paddlespeech_ckpt.checkpoint.mirror.lineage import Lineage, note_start
from paddlespeech_ckpt.checkpoint.mirror.restore import reconcile
from paddlespeech_ckpt.checkpoint.mirror.upload import Uploader
from paddlespeech_ckpt.checkpoint.retention import Retention
from paddlespeech_ckpt.checkpoint.store import Store
from paddlespeech_ckpt.errors import InputError
from paddlespeech_ckpt.storage import Location
from tests.support.processes import ROOT
from tests.support.runs import contents, flip_bit, saved_steps

POLICY = Retention(latest=2, best=1, metric="loss", milestone=(4, "iteration"))


class Interrupted(BaseException):
    pass


class Node:
    """A run whose state is the list of its losses so far. Its curve is the same list."""

    def __init__(self, run, mirror):
        self.run, self.store, self.location = run, Store(run), Location(str(mirror))
        self.store.path.mkdir(parents=True, exist_ok=True)

    def start(self, also_step=None):
        mirror = Contents(self.location)
        mirror.refresh()
        reconcile(self.store, mirror, also_step, lambda: None)
        checkpoint = self.store.resume_point()
        self.go_on_from(checkpoint.state()["losses"].tolist() if checkpoint else [])
        return self

    def go_on_from(self, losses):
        self.store.set_aside_after(len(losses))
        note_start(self.run, len(losses))
        self.losses = losses
        curve = self.run / "metrics.jsonl"
        drawn = curve.read_text().split()[: len(losses)] if losses else []
        assert list(map(int, drawn)) == losses
        curve.write_text("".join(f"{loss} " for loss in losses))

    def train(self, *losses):
        for loss in losses:
            self.losses = [*self.losses, loss]
            with (self.run / "metrics.jsonl").open("a") as curve:
                curve.write(f"{loss} ")
            state = {"losses": np.array(self.losses), "trainer": {"retention": asdict(POLICY)}}
            self.store.commit(Checkpoint.of(Record(len(self.losses), 0, {"loss": loss}), state))
            self.store.prune(POLICY)
        return self

    def uploader(self, on_progress=lambda: None):
        mirror = Contents(self.location, on_progress)
        return Uploader(self.run, mirror, lambda: Lineage.of_run(self.run))

    def upload(self, operations=10**6):
        left = iter(range(operations))

        def count():
            if next(left, None) is None:
                raise Interrupted

        uploader = self.uploader(count)
        with suppress(Interrupted):
            while not uploader.advance():
                pass
        return self


@pytest.fixture
def mirror(tmp_path):
    return tmp_path / "mirror"


@pytest.fixture
def node(tmp_path, mirror):
    return lambda name: Node(tmp_path / name, mirror)


@given(
    st.lists(
        st.tuples(
            st.lists(st.integers(0, 99), max_size=3),
            st.booleans(),
            st.integers(0, 25),
            st.sampled_from([None, "a", "b", "new"]),
        ),
        max_size=5,
    )
)
def test_after_any_interruption_the_mirror_holds_a_state_that_the_run_has_had(rounds):
    memory = "/dev/shm" if Path("/dev/shm").is_dir() else None  # It makes fsync free.
    with tempfile.TemporaryDirectory(dir=memory) as name:
        root, mirror = Path(name), Path(name, "mirror")
        node = Node(root / "a", mirror).start().train(50).upload()
        history = {(50,)}
        for number, (losses, goes_back, operations, next_node) in enumerate(rounds):
            if goes_back:
                oldest = folder.read(node.store.folders()[0])
                node.go_on_from(oldest.state()["losses"].tolist())
            for loss in losses:
                history.add(tuple(node.train(loss).losses))
            node.upload(operations)
            manifests = [path.parent for path in mirror.glob("checkpoints/step_*/manifest.json")]
            assert manifests
            for path in manifests:
                folder.verify(path)
            if next_node:
                node = Node(root / next_node.replace("new", str(number)), mirror).start()
                assert tuple(node.losses) in history
        node.upload()
        assert set(saved_steps(mirror)) >= set(saved_steps(node.run))
        for path in mirror.glob("checkpoints/step_*"):
            losses = folder.read(path).state()["losses"].tolist()
            assert losses == node.losses[: len(losses)]


def test_milestones_stay_in_the_mirror_and_are_fetched_only_on_request(node, mirror):
    first = node("a").start()
    for loss in (5, 1, 5, 5, 5, 5, 5):
        first.train(loss).upload()
    assert saved_steps(mirror) == [2, 4, 6, 7]
    second = node("b").start()
    assert saved_steps(second.run) == [2, 6, 7]
    second.train(0, 5, 5).upload()
    assert saved_steps(mirror) == [4, 8, 9, 10]
    assert saved_steps(second.start(also_step=4).run) == [4, 8, 9, 10]


def test_a_store_slower_than_the_saves_still_gets_checkpoints(node, mirror):
    busy = node("a").start().train(1)
    uploader = busy.uploader(lambda: busy.train(5))
    for _ in range(2):
        uploader.advance()
    assert saved_steps(mirror)[0] == 1
    (later,) = saved_steps(mirror)[1:]
    folder.verify(mirror / f"checkpoints/step_{later:08d}")


def test_a_checkpoint_that_is_pruned_during_its_upload_arrives_whole(node, mirror):
    busy = node("a").start().train(5)

    def outrun():
        if (mirror / "metrics.jsonl").exists() and len(busy.losses) == 1:
            busy.train(1, 1)

    busy.uploader(outrun).advance()
    assert saved_steps(busy.run) == [2, 3]
    folder.verify(mirror / "checkpoints/step_00000001")


def test_damage_in_the_mirror_leads_to_an_older_step_and_never_to_a_fresh_start(node, mirror):
    node("a").start().train(3, 2).upload()
    flip_bit(mirror / "checkpoints/step_00000002/state.safetensors")
    assert node("b").start().losses == [3]
    (mirror / "checkpoints/step_00000001/state.safetensors").unlink()
    with pytest.raises(InputError, match=r"every checkpoint in .*mirror is damaged"):
        node("c").start()
    assert not contents(mirror.with_name("c"))


def test_a_damaged_checkpoint_is_fetched_again_and_is_never_sent(node, mirror, caplog):
    first = node("a").start().train(3, 2).upload()
    flip_bit(first.store.folders()[-1] / "state.safetensors")
    assert first.start().losses == [3, 2]
    assert (first.store.path / "damaged_step_00000002").is_dir()
    flip_bit(first.train(1).store.folders()[-1] / "state.safetensors")
    first.upload()
    assert "step_00000003 is damaged, so it is not sent" in caplog.text
    assert saved_steps(mirror) == [1, 2]


def test_steps_that_were_abandoned_during_an_outage_do_not_come_back(node, mirror):
    first = node("a").start().train(3, 2).upload()
    first.go_on_from([3])
    assert first.start().upload().losses == [3]
    assert saved_steps(mirror) == [1]


def test_a_node_keeps_its_unsent_steps_if_the_other_has_saved_none(node):
    first = node("a").start().train(3).upload().train(2)
    node("b").start().upload()
    assert first.start().losses == [3, 2]


@pytest.mark.parametrize(("here", "kept"), [((7,), [3, 2, 1]), ((7, 6, 5), [3, 7, 6, 5])])
def test_of_two_branches_the_further_one_is_kept(node, here, kept):
    first = node("a").start().train(3).upload()
    node("b").start().train(2, 1).upload()
    first.go_on_from([3])  # while the mirror cannot be reached
    assert first.train(*here).start().upload().losses == kept
    assert node("c").start().losses == kept


def test_an_upload_that_recovers_from_an_error_is_waited_for(node, mirror, monkeypatch):
    first, advance, calls = node("a").start().train(3), Uploader.advance, []

    def fail_once_and_then_be_slow(uploader):
        calls.append(None)
        if len(calls) == 1:
            raise OSError("a passing error")
        for _ in range(40 * (len(calls) == 2)):
            background._note_progress()
            time.sleep(0.05)
        return advance(uploader)

    monkeypatch.setattr(Uploader, "advance", fail_once_and_then_be_slow)
    background = Mirror(first.run, first.location, timeout=1.5)
    background.go_on_from(1)
    background.wait()
    background.close()
    assert saved_steps(mirror) == [1]


def test_of_two_processes_only_the_later_writes(node, mirror):
    first = node("a").start().train(3).upload()
    node("b").start().upload()
    before = contents(mirror)
    with pytest.raises(NotOurMirror, match="another process has resumed"):
        first.train(2).upload()
    assert contents(mirror) == before


def test_pruning_spares_the_files_of_others(node, mirror):
    first = node("a").start().train(5).upload()
    for name in ("notes.txt", "checkpoints/step_00000001/notes.txt"):
        (mirror / name).write_text("mine")
    first.train(1, 1).upload().upload()
    assert [path.name for path in mirror.glob("checkpoints/step_00000001/*")] == ["notes.txt"]
    assert (mirror / "notes.txt").exists()


def test_a_store_that_never_answers_is_given_up(node, tmp_path, caplog):
    (tmp_path / "mirror").mkdir()
    os.mkfifo(pipe := tmp_path / "mirror/mirror.json")  # Reading it blocks.
    mirror = Mirror(node("a").run, Location(str(pipe.parent)), timeout=0.05)
    mirror.go_on_from(0)
    mirror.wait()
    assert "is silent" in caplog.text
    pipe.write_text("")
    for thread in threading.enumerate():
        if thread.name == "mirror":
            thread.join()


def test_the_first_format_of_a_mirror_is_restored(tmp_path):
    mirror = shutil.copytree(ROOT / "tests/formats/v1_mirror", tmp_path / "mirror")
    assert Node(tmp_path / "run", mirror).start().train(1).upload().losses == [3, 2, 1]
