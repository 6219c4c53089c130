"""Uploading and restoring, on small checkpoints and a folder."""

import json
import os
import shutil
import threading

import pytest

from paddlespeech_ckpt.checkpoint import folder
from paddlespeech_ckpt.checkpoint.mirror.background import Mirror
from paddlespeech_ckpt.checkpoint.mirror.lineage import Lineage
from paddlespeech_ckpt.checkpoint.mirror.ownership import MirrorGone, NotOurMirror
from paddlespeech_ckpt.checkpoint.mirror.upload import Uploader
from paddlespeech_ckpt.errors import InputError
from paddlespeech_ckpt.storage import Location, StoreError
from tests.support.faults import FakeClock
from tests.support.mirrored_runs import Node, outage
from tests.support.processes import ROOT
from tests.support.runs import contents, flip_bit, saved_steps


@pytest.fixture
def mirror(tmp_path):
    return tmp_path / "mirror"


@pytest.fixture
def node(tmp_path, mirror):
    return lambda name, **options: Node(tmp_path / name, mirror, **options)


@pytest.mark.parametrize("requests", range(0, 26, 2))
def test_an_upload_that_is_cut_after_going_back_leaves_a_state_with_its_curve(node, requests):
    first = node("a").start().train(3, 2).upload()
    first.go_on_from([3]).train(7).upload(requests)
    second = node("b").start()
    assert second.losses in ([3], [3, 2], [3, 7])
    assert second.curve_at_start[: len(second.losses)] == second.losses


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
def test_of_two_branches_the_further_one_is_kept(node, mirror, here, kept):
    first = node("a").start().train(3).upload()
    node("b").start().train(2, 1).upload()
    with outage(mirror):
        first.start()
    assert first.train(*here).start().upload().losses == kept
    assert node("c").start().losses == kept


def test_an_upload_that_recovers_from_an_error_is_waited_for(node, mirror, monkeypatch):
    first = node("a").start().train(3)
    advance = Uploader.advance
    calls = []
    clock = FakeClock()
    monkeypatch.setattr("paddlespeech_ckpt.checkpoint.mirror.background.time", clock)

    def fail_once_and_then_be_slow(uploader):
        calls.append(None)
        if len(calls) == 1:
            raise OSError("a passing error")
        if len(calls) == 2:
            for _ in range(3):  # together, twice the time-out
                background._note_progress()
                clock.advance(1, seen_by="MainThread")
        return advance(uploader)

    monkeypatch.setattr(Uploader, "advance", fail_once_and_then_be_slow)
    background = Mirror(first.claim(), Location(str(mirror)), 1.5, None)
    background.begin()
    background.wait()
    background.close()
    assert saved_steps(mirror) == [1]


def test_of_two_processes_only_the_later_writes(node, mirror):
    first = node("a").start().train(3).upload()
    node("b").start().upload()
    before = contents(mirror)
    with pytest.raises(NotOurMirror, match="another process has taken over"):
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
    mirror = Mirror(node("a").claim(), Location(str(pipe.parent)), 0.05, None)
    mirror.begin()
    mirror.wait()
    assert "is silent" in caplog.text
    pipe.write_text("")
    for thread in threading.enumerate():
        if thread.name == "mirror":
            thread.join()


@pytest.mark.parametrize("name", ["v1_mirror", "v2_mirror"])
def test_each_format_of_a_mirror_is_restored(node, mirror, name):
    shutil.copytree(ROOT / "tests/formats" / name, mirror)
    restored = node("a").start(take_over=True)  # These samples come from no recipe.
    assert restored.train(1).upload().losses == [3, 2, 1]
    assert node("b").start().losses == [3, 2, 1]


@pytest.mark.parametrize("other", [{"rate": 2}, {"data": b"other"}, {"init_from": ROOT}])
def test_another_experiment_is_refused_even_before_the_first_checkpoint(node, mirror, other):
    first = node("a").start()
    before = contents(mirror)
    with pytest.raises(NotOurMirror, match="--take-over-mirror"):
        node("b", **other).start()
    assert contents(mirror) == before
    assert not contents(mirror.with_name("b"))
    assert first.train(3).upload().start().losses == [3]


def test_a_run_that_was_taken_over_on_request_keeps_its_own_steps(node, mirror):
    first = node("a").start().train(3).upload().train(2)
    node("b", rate=2).start(take_over=True).train(7, 7, 7).upload()
    before = contents(first.run), contents(mirror)
    with pytest.raises(NotOurMirror, match=r"optimizer\.lr was 2\.0, and is now 1\.0"):
        first.start()
    assert (contents(first.run), contents(mirror)) == before


def test_the_owner_may_change_keys_and_a_copy_of_its_folder_may_not(node, tmp_path):
    node("a").start().train(3).upload()
    shutil.copytree(tmp_path / "a", tmp_path / "copy")
    with pytest.raises(NotOurMirror, match=r"optimizer\.lr"):
        node("copy", rate=2).start()
    (tmp_path / "a").rename(tmp_path / "moved")
    node("moved", rate=2).start().upload()
    assert node("new", rate=2).start().losses == [3]


def test_steps_that_the_mirror_never_got_outrank_fewer_from_elsewhere(node, mirror):
    first = node("a").start().train(3).upload().train(2, 2, 2)
    second = node("b").start().train(9).upload()
    assert first.start().upload().losses == [3, 2, 2, 2]
    assert (mirror / "checkpoints/abandoned_step_00000002").is_dir()
    assert second.start().losses == [3, 2, 2, 2]


def test_going_back_on_purpose_outranks_the_steps_that_were_given_up(node):
    first = node("a").start().train(3, 2).upload()
    node("b").start().go_on_from([3]).upload()
    assert first.start().losses == [3]


def test_a_run_that_began_during_an_outage_waits_until_it_is_further(node, mirror):
    first = node("a").start().train(3).upload()
    node("b").start().train(2, 1).upload()
    with outage(mirror):
        first.start()
    with pytest.raises(StoreError, match="is ahead of this run, at step 3"):
        first.train(7).upload()
    first.train(7, 7).upload()
    assert node("c").start().losses == [3, 7, 7, 7]


def test_only_our_own_partial_files_are_deleted(node, mirror):
    first = node("a").start().train(5).upload()
    ours = mirror / f"checkpoints/step_00000009/.partial-{'0' * 32}-weights.safetensors"
    ours.parent.mkdir()
    for path in (ours, mirror / ".partial-notes", mirror / "checkpoints/.partial-results.csv"):
        path.write_text("text")
    first.upload()
    assert sorted(path.name for path in mirror.rglob(".partial-*")) == [
        ".partial-notes",
        ".partial-results.csv",
    ]
    assert saved_steps(mirror) == [1]


def test_only_the_decoding_files_that_we_wrote_travel(node, mirror):
    first = node("a").start().train(5)
    (first.run / "decoding").mkdir()
    listing = json.dumps({"format_version": 1, "files": {"words.txt": "0"}})
    for name, text in {"words.txt": "one", "notes.txt": "mine", ".written.json": listing}.items():
        (first.run / "decoding" / name).write_text(text)
    first.upload()
    assert sorted(os.listdir(mirror / "decoding")) == [".written.json", "words.txt"]
    (mirror / "decoding/theirs.txt").write_text("somebody's")
    assert sorted(os.listdir(node("b").start().run / "decoding")) == [".written.json", "words.txt"]


@pytest.mark.parametrize("side", ["a", "mirror"])
def test_damaged_frozen_weights_are_mended_from_the_other_copy(node, tmp_path, side):
    first = node("a", has_frozen=True).start().train(3).upload().train(2)
    (frozen,) = tmp_path.glob(f"{side}/checkpoints/frozen_*")
    sound = frozen.read_bytes()
    flip_bit(frozen)
    assert first.start().upload().losses == [3, 2]
    assert frozen.read_bytes() == sound
    assert node("b").start().losses == [3, 2]


def test_a_mirror_on_a_disk_that_is_not_mounted_is_not_made(tmp_path):
    with pytest.raises(InputError, match=r"disk/runs is not there.*mount its disk"):
        Node(tmp_path / "a", tmp_path / "disk/runs/first").start()
    assert not (tmp_path / "disk").exists()


def test_a_mirror_that_is_gone_is_filled_again_only_on_request(node, mirror, caplog):
    first = node("a").start().train(3).upload()
    shutil.rmtree(mirror)
    with pytest.raises(MirrorGone):
        first.train(2).upload()
    assert first.start().losses == [3, 2]
    assert "is now gone" in caplog.text
    with pytest.raises(MirrorGone):
        first.upload()
    assert not mirror.exists()
    first.start(take_over=True).upload()
    assert saved_steps(mirror) == [1, 2]
    assert Lineage.of_run(mirror) == Lineage.of_run(first.run)
