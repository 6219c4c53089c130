"""A run survives the loss of its folder. The processes, the kills and the S3 server are real."""

import json
import os
import shutil
import signal
from dataclasses import dataclass
from pathlib import Path

import pytest

from paddlespeech_ckpt.checkpoint.maintenance import examine_all
from paddlespeech_ckpt.recipe.loading import load_recipe
from paddlespeech_ckpt.storage import Location
from tests.support import runs
from tests.support.faults import NanLoss, Signal, at_step
from tests.support.processes import Process, cli, command, on_ranks, wait_until
from tests.support.runs import saved_steps, train
from tests.support.s3 import SECRET, serve_s3

TERM = Signal(signal.SIGTERM)


@pytest.fixture
def s3():
    with serve_s3() as server:
        yield server


@pytest.fixture
def mirror(tmp_path):
    return tmp_path / "mirror"


@pytest.fixture(scope="module")
def stopped_once(recipe, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stopped")
    train(recipe, folder / "run", to(folder / "mirror"), faults=[at_step(8, TERM)]).expect(75)
    return folder


@pytest.fixture
def stopped(stopped_once, tmp_path):
    """`out` and `mirror` hold a run that was asked to stop at step 8."""
    shutil.copytree(stopped_once, tmp_path, dirs_exist_ok=True)


def to(mirror):
    return f"checkpoint.mirror={mirror}"


def download(url, folder):
    for name in Location(url).files():
        (Location(url) / name).download(folder / name)
    return folder


def assert_mirrors(mirror, run):
    """Byte for byte, but for the index, which is rebuilt, and what was set aside."""
    copy, original = (
        {
            name: content
            for name, content in runs.contents(folder).items()
            if name.name != "records.jsonl" and "abandoned" not in str(name)
        }
        for folder in (mirror, run)
    )
    assert original.pop(Path("train.log")).startswith(copy.pop(Path("train.log")))
    assert copy == original
    assert saved_steps(mirror) == saved_steps(run)


@dataclass
class WaitFor:
    path: Path

    def __call__(self):
        wait_until(self.path.exists)


def test_a_kill_inside_an_upload_and_a_lost_disk_lose_nothing(recipe, unbroken, out, s3, tmp_path):
    url = f"{s3.new_bucket()}/runs/first"
    with_keys = to(url.replace("://", f"://SOMEBODYSKEY:{SECRET}@"))
    cache = tmp_path / "cache"
    arguments = runs.train_arguments(recipe, out, with_keys, f"data.cache={cache}")

    def kill_amid_step_9(method, path):
        if method == "PUT" and path.endswith("step_00000006/manifest.json"):
            (tmp_path / "has_6").touch()
        if method == "PUT" and path.endswith("step_00000009/weights.safetensors"):
            os.kill(process.pid, signal.SIGKILL)
            return 500
        return None

    s3.before_request = kill_amid_step_9
    waits = [at_step(7, WaitFor(tmp_path / "has_6")), at_step(10, WaitFor(tmp_path / "never"))]
    process = Process(command, *arguments, faults=waits)
    killed = process.wait().expect(-signal.SIGKILL)
    s3.before_request = None
    assert "checkpoints/step_00000009/state.safetensors" in Location(url).files()

    shutil.rmtree(out)
    shutil.rmtree(cache)
    resumed = cli(*arguments).expect(0)
    assert "Resuming from step 6" in resumed.stderr
    runs.assert_same_run(out, unbroken())
    assert (out / "train.log").read_text().count("parameters on cpu") == 2
    assert_mirrors(download(url, tmp_path / "copy"), out)

    written = b"".join(runs.contents(out).values()) + (killed.stderr + resumed.stderr).encode()
    assert url.encode() in written
    assert SECRET.encode() not in written
    assert b"SOMEBODYSKEY" not in written


def test_training_outlasts_an_outage_and_the_mirror_catches_up(recipe, unbroken, out, s3, tmp_path):
    url = s3.new_bucket()
    faults = [at_step(1, WaitFor(tmp_path / "is_down"))]
    process = Process(command, *runs.train_arguments(recipe, out, to(url)), faults=faults)
    wait_until((out / "metrics.jsonl").exists)
    s3.take_down()
    (tmp_path / "is_down").touch()
    wait_until((out / "results.json").exists)
    wait_until(lambda: "cannot update the mirror" in process.read("stderr"))
    s3.bring_back()
    stderr = process.wait().expect(0).stderr
    assert stderr.count("cannot update the mirror") == stderr.count("has caught up") == 1
    runs.assert_same_run(out, unbroken())
    assert_mirrors(download(url, tmp_path / "copy"), out)


def test_an_empty_folder_never_starts_without_its_mirror(recipe, out, s3):
    bucket = s3.new_bucket()
    assert "Create its bucket" in train(recipe, out, to(f"{bucket}-typo/run")).refusal()
    s3.before_request = lambda method, path: 403
    stderr = train(recipe, out, to(f"{bucket}/run")).expect(1).stderr
    assert "does not start afresh" in stderr
    assert "Traceback" not in stderr
    assert not runs.contents(out)


def test_a_run_with_checkpoints_finishes_without_its_mirror(recipe, out, mirror, stopped, tmp_path):
    mirror.rename(tmp_path / "away")
    mirror.write_text("a file in the folder's place")
    options = (to(mirror), "checkpoint.mirror_timeout=0.2 seconds")
    assert "the mirror is not up to date" in train(recipe, out, *options).expect(0).stderr
    mirror.unlink()
    (tmp_path / "away").rename(mirror)
    assert "is finished" in train(recipe, out, *options[:1]).expect(0).stderr
    assert_mirrors(mirror, out)

    elsewhere = tmp_path / "elsewhere"
    assert "is finished" in train(recipe, elsewhere, to(mirror)).expect(0).stderr
    runs.assert_same_run(elsewhere, out)


def test_a_requested_stop_waits_for_the_upload_on_all_ranks(recipe, unbroken, out, mirror):
    arguments = runs.train_arguments(recipe, out, to(mirror))
    for ended in on_ranks(2, command, *arguments, faults={1: [at_step(8, TERM)]}):
        ended.expect(75)
    assert saved_steps(mirror)[-1] == 8
    shutil.rmtree(out)
    for ended in on_ranks(2, command, *arguments):
        assert "Resuming from step 8" in ended.expect(0).stderr
    runs.assert_same_run(out, unbroken(2))


def test_a_node_with_an_old_copy_takes_the_newer_one(recipe, out, mirror, stopped, tmp_path):
    other_node = tmp_path / "other"
    train(recipe, other_node, to(mirror), faults=[at_step(11, TERM)]).expect(75)
    assert "Resuming from step 11" in train(recipe, out, to(mirror)).expect(0).stderr
    assert [row["step"] for row in runs.history(out)] == [2, 4, 5, 6, 8, 10, 12]
    assert_mirrors(mirror, out)


def test_other_runs_and_other_files_are_refused(recipe, out, mirror, stopped, finished, tmp_path):
    before = runs.contents(mirror)
    assert "mirror of another run" in train(recipe, finished, to(mirror)).refusal()
    empty = tmp_path / "empty"
    message = train(recipe, empty, to(mirror), "seed=1").refusal()
    assert "seed was 0" in message
    arguments = runs.train_arguments(recipe, empty, to(mirror), "seed=1")
    assert f"That run is in {mirror}" in cli(*arguments, "--take-over-mirror").refusal()
    other_data = runs.write_jsonl(tmp_path / "other.jsonl", runs.sample_rows("train", 11))
    assert "and has 11" in train(recipe, empty, to(mirror), f"data.train={other_data}").refusal()
    assert not runs.contents(empty)
    assert runs.contents(mirror) == before
    assert "is no mirror" in train(recipe, empty, to(finished)).refusal()
    assert "would be lost" in train(recipe, empty, to(empty / "mirror")).refusal()
    mistyped = train(recipe, empty, to(f"s3:/key:{SECRET}@bucket")).refusal()
    assert "write a URL" in mistyped
    assert SECRET not in mistyped


def test_a_second_experiment_does_not_inherit_the_mirror(out, mirror, stopped, tmp_path):
    before = runs.contents(mirror)
    second = tmp_path / "second"
    changes = (to(mirror), "optimizer.lr=1e-4")
    message = train(out / "config.yaml", second, *changes).refusal()
    assert "optimizer.lr was 0.003, and is now 0.0001" in message
    assert not runs.contents(second)
    assert runs.contents(mirror) == before


def test_a_mirror_of_version_1_is_taken_over_by_the_same_keys_only(recipe, out, mirror, stopped):
    starts = [{"id": "0" * 32, "step": 0}]
    (mirror / "mirror.json").write_text(json.dumps({"format_version": 1, "starts": starts}))
    shutil.rmtree(out)
    assert "optimizer.lr was" in train(recipe, out, to(mirror), "optimizer.lr=1e-4").refusal()
    local_keys = ("train.stop=9 steps", "data.workers=1")
    assert "Resuming from step 8" in train(recipe, out, to(mirror), *local_keys).expect(0).stderr


def test_a_key_that_a_mirror_records_under_its_old_name_is_no_change(recipe, out, mirror, stopped):
    lineage = json.loads((mirror / "mirror.json").read_text())
    keys = lineage["keys"]
    del keys["values"]["data.unicode_form"]
    keys["values"]["data.reading"] = 2
    keys["set_by_user"].append("data.reading")
    (mirror / "mirror.json").write_text(json.dumps(lineage))
    shutil.rmtree(out)
    ended = train(recipe, out, to(mirror), "train.stop=9 steps").expect(0)
    assert "Resuming from step 8" in ended.stderr


def test_a_finished_run_outranks_a_shorter_one(recipe, unbroken, out, mirror, stopped, tmp_path):
    train(recipe, out).expect(0)  # The mirror hears nothing of these steps.
    train(recipe, tmp_path / "other", to(mirror), faults=[at_step(10, TERM)]).expect(75)
    assert "is finished" in train(recipe, out, to(mirror)).expect(0).stderr
    runs.assert_same_run(out, unbroken())
    assert_mirrors(mirror, out)


def test_going_back_on_a_new_node_abandons_the_mirrors_later_steps(recipe, out, mirror, stopped):
    shutil.rmtree(out)
    arguments = (*runs.train_arguments(recipe, out, to(mirror)), "--resume-from=6")
    cli(*arguments, faults=[at_step(7, TERM)]).expect(75)
    assert saved_steps(mirror)[-1] == 7
    assert (mirror / "checkpoints/abandoned_step_00000008/manifest.json").exists()
    assert runs.history(mirror)[-1]["step"] == 6
    shutil.rmtree(out)
    assert "Resuming from step 7" in cli(*arguments, faults=[at_step(8, TERM)]).expect(75).stderr


def test_a_diverged_run_leaves_the_healthy_step_in_the_mirror(recipe, out, mirror, stopped):
    options = (to(mirror), "checkpoint.every=1 step", "train.max_skipped=2")
    train(recipe, out, *options, faults=[NanLoss(range(10, 99))]).expect(1)
    assert saved_steps(out)[-1] == 8
    assert saved_steps(mirror)[-1] == 8


def test_a_relative_mirror_lies_beside_the_recipe_that_names_it(recipe, tmp_path):
    (tmp_path / "own.yaml").write_text(f"extends: {recipe}\ncheckpoint: {{mirror: copies/a}}")
    assert load_recipe(str(tmp_path / "own.yaml")).checkpoint.mirror == tmp_path / "copies/a"


def test_frozen_weights_are_sent_once(tmp_path, out, mirror):
    wide = runs.TINY.replace("hidden: 8", "hidden: 96")
    recipe = runs.write_recipe(tmp_path / "recipe", wide)
    options = (to(mirror), "train.freeze=[grus]", "train.stop=6 steps")
    train(recipe, out, *options, faults=[at_step(4, TERM)]).expect(75)
    (frozen,) = mirror.glob("checkpoints/frozen_*")
    sent = frozen.stat().st_mtime_ns
    shutil.rmtree(out)
    assert "Resuming from step 4" in train(recipe, out, *options).expect(0).stderr
    assert frozen.stat().st_mtime_ns == sent
    assert [health.problem for health in examine_all(mirror) if health.problem] == []
