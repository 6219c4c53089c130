"""A store shares its folders with users' files, with links, and with readers."""

import contextlib
import os
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlespeech_ckpt import files
from paddlespeech_ckpt.checkpoint import folder
from paddlespeech_ckpt.checkpoint.folder import Checkpoint, Record
from paddlespeech_ckpt.checkpoint.maintenance import examine_all
from paddlespeech_ckpt.checkpoint.retention import ALL, Retention
from paddlespeech_ckpt.checkpoint.run_folder import RunFolder
from paddlespeech_ckpt.checkpoint.store import Store
from paddlespeech_ckpt.errors import InputError
from paddlespeech_ckpt.inference import bundle
from tests.checkpoint.test_store import Crash, checkpoint, crashing, filled
from tests.support.runs import contents, flip_bit, read_jsonl, saved_steps


def put(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def with_files(step, *names):
    return Checkpoint.of(Record(step, 0), checkpoint(step).state(), dict.fromkeys(names, b"ours"))


@pytest.mark.parametrize("crash_at", range(12))
def test_a_rewritten_bundle_keeps_a_users_files_through_a_crash(tmp_path, crash_at):
    folder.write(model := tmp_path / "model", with_files(1, "old.txt", "own/a"))
    for name in ("README.md", "own/b", "samples/1.wav", "words.txt"):
        put(model / name, name)
    with contextlib.suppress(Crash), crashing(crash_at):
        folder.write(model, with_files(2, "words.txt"))
    folder.write(model, with_files(2, "words.txt"))
    assert folder.read(model).record.iteration == 2
    found = {str(name): text for name, text in contents(model).items()}
    assert {name: found[name] for name in found.keys() - folder.own_files(model)} == {
        "README.md": b"README.md",
        "own/b": b"own/b",
        "samples/1.wav": b"samples/1.wav",
        "words.txt.bak": b"words.txt",
    }


def test_a_damaged_bundle_is_replaced_and_a_users_file_stays(tmp_path):
    folder.write(model := tmp_path / "model", checkpoint(1))
    put(model / folder.MANIFEST, "{")
    put(model / "README.md")
    folder.write(model, checkpoint(2))
    assert sorted(os.listdir(model)) == ["README.md", folder.MANIFEST, folder.WEIGHTS]


def test_pruning_keeps_a_users_files_and_what_a_link_points_to(out, tmp_path):
    store = filled(out)
    first, second, _ = store.folders()
    put(first / "notes.txt")
    second.symlink_to(far := shutil.move(second, tmp_path / "far"))
    store.prune(Retention(1))
    assert sorted(os.listdir(store.path)) == [
        "kept_from_step_00000001",
        "records.jsonl",
        "step_00000003",
    ]
    assert list(contents(store.path / "kept_from_step_00000001").values()) == [b"mine"]
    assert folder.read(far).record.iteration == 2


def test_only_our_own_abandoned_partials_are_cleared(out):
    names = (".partial-notes", ".partial-20240131-notes", "checkpoints/.replaced-step_notes")
    mine = [put(out / name) for name in names]
    abandoned = put(files.partial_path(out / "model") / "weights")
    with files.partial_folder(out / "export") as in_use, Store(out).owned():
        assert in_use.exists()
    assert all(path.exists() for path in mine)
    assert not abandoned.parent.exists()


@pytest.mark.parametrize("name", ["dropped.jsonl", "checkpoints/records.jsonl"])
def test_a_first_start_refuses_to_replace_a_users_file(out, name):
    put(out / "dropped.jsonl", '{"split": "dev", "id": "a", "reason": "empty", "line": 1}\n')
    RunFolder(out).refuse_if_in_use()
    put(out / name, '{"my": "notes"}\n')
    with pytest.raises(InputError, match=f"would replace its {name}"):
        RunFolder(out).refuse_if_in_use()


def test_a_script_keeps_a_foreign_index_as_a_backup(out):
    put(out / "checkpoints/records.jsonl")
    assert len(read_jsonl(filled(out).index.path)) == 3
    assert (out / "checkpoints/records.jsonl.bak").read_text() == "mine"


def test_decoding_files_are_replaced_and_a_users_are_neither_lost_nor_shipped(out):
    run = RunFolder(out)
    run.write_decoding_files({"stale": b"1", "edited": b"2", "changed": b"3"})
    put(run.decoding / "notes.txt")
    put(run.decoding / "edited")
    run.write_decoding_files(new := {"edited": b"4", "changed": b"5"})
    assert run.decoding_files() == new
    found = {path.name: path.read_bytes() for path in run.decoding.glob("[!.]*")}
    assert found == new | {"notes.txt": b"mine", "edited.bak": b"mine"}


def test_writing_through_a_link_leaves_the_link(tmp_path):
    (link := tmp_path / "link").symlink_to("far/model")
    for step in (1, 2):
        folder.write(link, checkpoint(step))
        assert link.is_symlink()
        assert folder.read(tmp_path / "far/model").record.iteration == step


@pytest.mark.parametrize("at_check", [1, 2])
@pytest.mark.parametrize("reader", ["verify", "export"])
def test_a_checkpoint_that_is_pruned_under_a_reader_is_no_damage(out, caplog, reader, at_check):
    store, check, calls = filled(out, [1, 2]), folder.check_file, []

    def train_on_meanwhile(*arguments):
        calls.append(arguments)
        if len(calls) == at_check:
            store.commit(checkpoint(3))
            store.prune(Retention(1))
        return check(*arguments)

    with mock.patch.object(folder, "check_file", train_on_meanwhile):
        if reader == "verify":
            assert [health.problem for health in examine_all(out)] == [None]
        else:
            assert bundle.read_bundle(out).record.iteration == 3
    assert "damaged" not in caplog.text


def test_weights_are_read_past_a_damaged_optimizer_file(out):
    state = {f"{name}_params": {"w": np.ones(2)} for name in ("main", "critic")}
    state["main_optimizer"] = {"moment": np.ones(9)}
    Store(out).commit(Checkpoint.of(Record(1, 0), state, {"config.yaml": b""}))
    flip_bit(out / "checkpoints/step_00000001" / folder.OTHER_TENSORS)
    assert list(bundle.read_all_weights(out).state()) == ["main_params", "critic_params"]
    assert examine_all(out)[0].problem


def test_a_model_is_not_taken_from_a_run_that_is_diverging(out, caplog):
    store, ranking = Store(out), Retention(best=1, metric="loss")

    def choice_after(step, loss, **health):
        record = Record(step, 0, {"loss": loss}, **health)
        store.commit(Checkpoint.of(record, checkpoint(step).state()))
        return [int(bundle.best_or_latest(store, r)[0].name[5:]) for r in (ranking, Retention())]

    assert choice_after(1, 0.1, is_suspect=True) == [1, 1]
    assert "may be ruined" in caplog.text
    assert choice_after(2, 0.5) == [2, 2]
    assert choice_after(3, 0.4, last_healthy=2) == [3, 3]
    assert choice_after(4, 0.3, last_healthy=2, is_suspect=True) == [2, 2]


def test_a_checkpoint_removed_by_hand_does_not_fail_the_next_save(out):
    store = filled(out)
    shutil.rmtree(store.folders()[0])
    store.commit(checkpoint(4))
    store.prune(Retention(2))
    assert [row["iteration"] for row in read_jsonl(store.index.path)] == saved_steps(out) == [3, 4]


@settings(max_examples=15)
@given(
    st.lists(
        st.tuples(st.integers(1, 4), st.sampled_from([0, 0, 0, 1, 3])), min_size=5, max_size=15
    )
)
def test_a_store_that_stays_open_prunes_like_one_that_lists_its_folder(saves):
    retention = Retention(2, 2, "loss", "min", (2, "epoch"))
    with tempfile.TemporaryDirectory() as scratch, mock.patch("os.fsync"):
        kept_open, other, step = Store(Path(scratch, "a")), Path(scratch, "b"), 0
        for loss, steps_back in saves:
            step = max(step - steps_back, 0) + 1
            for store in (kept_open, Store(other)):
                store.set_aside_after(step)
                store.commit(checkpoint(step, loss))
                store.prune(retention, also_keep=step - 3)
            indexed = [row["iteration"] for row in read_jsonl(kept_open.index.path)]
            assert indexed == saved_steps(kept_open.run) == saved_steps(other)


@pytest.mark.parametrize("keeps_all", [True, False])
def test_the_work_of_a_save_does_not_grow_with_the_checkpoints_kept(tmp_path, keeps_all):
    def calls_in_a_save(kept):
        retention, calls = Retention(ALL if keeps_all else kept, 3, "loss"), Counter()
        store = Store(tmp_path / str(kept))
        for step in range(1, kept + 3):
            if step == kept + 2:
                sys.setprofile(lambda frame, event, _: calls.update([event]))
            try:
                store.commit(checkpoint(step, 1 / step))
                store.prune(retention)
            finally:
                sys.setprofile(None)
        return calls["call"] + calls["c_call"]

    with mock.patch("os.fsync"):
        assert calls_in_a_save(300) <= 1.05 * calls_in_a_save(10)
