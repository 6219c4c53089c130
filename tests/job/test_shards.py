"""Training from shards and from several sources: resumes, ranks, damage and outages."""

import functools
import json
import os
import shutil
import signal
import threading
from contextlib import closing

import pytest
import yaml

from paddlespeech_ckpt.data.batching.loader import prefetch
from paddlespeech_ckpt.errors import InputError
from paddlespeech_ckpt.job import data_guard
from paddlespeech_ckpt.recipe.loading import load_recipe
from paddlespeech_ckpt.storage import Location
from paddlespeech_ckpt.terminal import log
from tests.support import runs, shards
from tests.support.faults import at_step, kill_at_step
from tests.support.processes import Process, cli, command, on_ranks, rank_environments, wait_until
from tests.support.s3 import KEY, SECRET, serve_s3

LATE = "train.stop=30 steps"  # further than the loader reads ahead


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    return shards.pack_sample(tmp_path_factory.mktemp("packed"), 12)


@pytest.fixture(scope="module")
def from_shards(recipe, packed):
    runs.train(recipe, packed.parent / "run", f"data.train={packed}", LATE).expect(0)
    return packed.parent / "run"


def test_a_run_from_a_store_outlives_outages_and_a_kill(recipe, packed, from_shards, out, tmp_path):
    with serve_s3() as s3:
        url = s3.new_bucket()
        for path in packed.iterdir():
            (Location(url) / path.name).upload(path)
        source = url.replace("://", f"://{KEY}:{SECRET}@")
        line = runs.train_arguments(recipe, out, f"data.train={source}", LATE)

        def start(*more, faults=()):
            """The store refuses all reads soon after training has begun."""
            flag = tmp_path / f"down{len(s3.requests)}"
            s3.before_request = lambda method, path: 403 if flag.exists() else None
            step = runs.saved_steps(out)[-1] + 1 if runs.saved_steps(out) else 2
            return Process(command, *line, *more, faults=[at_step(step, flag.touch), *faults])

        ended = start("--set=data.read_timeout=0.3 seconds").wait().expect(75)
        assert "Stopped: data could not be read for 0.3 s" in ended.stderr
        last_trained = runs.saved_steps(out)[-1]
        assert last_trained + 2 > runs.history(out)[-1]["step"] >= last_trained - 1

        process = start(faults=kill_at_step(28))
        wait_until(lambda: "Trying again" in process.read("stderr"))
        s3.before_request = None
        process.wait().expect(-9)
        cli(*line).expect(0)
    runs.assert_same_run(out, from_shards)
    assert not any(SECRET.encode() in content for content in runs.contents(out).values())
    assert yaml.safe_load((out / "config.yaml").read_text())["data"]["train"] == url


class Vanish:
    """Hides a folder at step 2, and sends the process a signal once training waits for the data."""

    def __init__(self, folder):
        self.folder = folder

    def install(self):
        at_step(2, lambda: self.folder.rename(self.folder.with_name("away"))).install()
        has_failed = threading.Event()

        def note_failure(record):
            if "cannot read data" in record.getMessage():
                has_failed.set()
            return True

        def signal_when_empty(*arguments, **options):
            with closing(prefetch(*arguments, **options)) as loaded:
                for step in loaded:
                    if step is None and has_failed.is_set():
                        os.kill(os.getpid(), signal.SIGTERM)
                    yield step

        log.addFilter(note_failure)
        data_guard.prefetch = signal_when_empty


def test_a_signal_during_one_ranks_outage_saves_on_all(recipe, packed, out, tmp_path):
    own = shutil.copytree(packed, tmp_path / "own")
    processes = [
        Process(
            command,
            *runs.train_arguments(recipe, out, f"data.train={source}", "train.stop=900 steps"),
            env=env,
            faults=faults,
        )
        for source, faults, env in zip(
            (packed, own), ((), [Vanish(own)]), rank_environments(2), strict=True
        )
    ]
    first, second = (process.wait().expect(75) for process in processes)
    assert "cannot read data" in second.stderr
    assert "Stopped: received SIGTERM" in first.stderr
    assert runs.saved_steps(out)[-1] >= runs.history(out)[-1]["step"]


def test_a_listings_audio_that_is_gone_at_a_validation_saves(recipe, unbroken, out, tmp_path):
    rows = runs.sample_rows("dev", 3)
    rows[0]["audio"] = shutil.copy(rows[0]["audio"], audio := tmp_path / "a.ogg").name
    dev, away = runs.write_jsonl(tmp_path / "dev.jsonl", rows), tmp_path / "away"
    options = f"data.dev={dev}", "data.features=on_the_fly", "data.read_timeout=0.1 seconds"
    vanish = at_step(2, functools.partial(audio.rename, away))
    assert (
        "a.ogg: No such file"
        in runs.train(recipe, out, *options, faults=[vanish]).expect(75).stderr
    )
    assert runs.saved_steps(out)[-1] == 5
    away.rename(audio)
    runs.train(recipe, out, *options).expect(0)
    runs.assert_same_run(out, unbroken())


def test_a_damaged_sample_is_skipped_alike_on_any_ranks_and_bounded(recipe, packed, tmp_path):
    damaged = shutil.copytree(packed, tmp_path / "damaged")
    shards.damage(victim := shards.read(damaged)[4])
    alone, shared = tmp_path / "alone", tmp_path / "shared"
    options = f"data.train={damaged}", "train.stop=2 epochs", "train.log_every=1 step"
    assert "Restore the shards" in runs.train(recipe, alone, *options).expect(1).stderr

    options += ("data.max_dropped=0.1",)
    stderr = runs.train(recipe, alone, *options).expect(0).stderr
    for ended in on_ranks(2, command, *runs.train_arguments(recipe, shared, *options)):
        ended.expect(0)

    assert stderr.count(f"{victim.id}: damaged audio") == 2
    assert runs.history(alone)[-1]["train/skipped_utterances"] == 2
    for one, other in zip(runs.history(alone), runs.history(shared), strict=True):
        assert one == pytest.approx(other, rel=1e-4)


def test_weighted_sources_and_named_sets(recipe, packed, out, tmp_path):
    other = runs.write_jsonl(tmp_path / "other.jsonl", runs.sample_rows("dev", 8)[3:])
    sets = f"{{near: {recipe.parent}/dev.jsonl, far: {shards.pack(other, tmp_path / 'far')}}}"
    options = f"data.dev={sets}", f"data.test={sets}", "checkpoint.metric=dev/far/loss"

    def train(weight, *more, **faults):
        sources = f"data.train=[{packed}, {{source: {recipe.parent}/test.jsonl, weight: {weight}}}]"
        return runs.train(recipe, out, sources, "train.stop=3 steps", *options, *more, **faults)

    ended = train(3).expect(0)
    assert "of an epoch" in ended.stderr
    assert "test/far: WER" in ended.stdout
    row, results = runs.history(out)[-1], json.loads((out / "results.json").read_text())
    assert row["dev/loss"] == pytest.approx(
        (3 * row["dev/near/loss"] + 5 * row["dev/far/loss"]) / 8
    )
    alone = json.loads(cli("evaluate", out, tmp_path / "far", "--json").expect(0).stdout)
    assert results["test"]["sets"]["far"].items() <= alone.items()
    assert results["dev"]["words"] == sum(s["words"] for s in results["dev"]["sets"].values())
    assert "its weights" in train(2, "train.stop=4 steps").refusal()


def test_sources_are_relative_to_their_recipe(tmp_path):
    (tmp_path / "r.yaml").write_text(
        "data: {train: [a, {source: 's3://b/c', weight: 2}], dev: {x: d}, noise: {folder: n}}"
    )
    data = load_recipe(str(tmp_path / "r.yaml")).as_dict()["data"]
    assert data["train"] == [
        {"source": f"{tmp_path}/a", "weight": 1},
        {"source": "s3://b/c", "weight": 2},
    ]
    assert (data["dev"], data["noise"]["folder"]) == ({"x": f"{tmp_path}/d"}, f"{tmp_path}/n")


@pytest.mark.parametrize(
    ("override", "cure"),
    [
        ("train=[]", "write a source, or a list"),
        ("train=[{source: 's3://k:secret@b', wieght: 2}]", "write each entry as"),
        ("train=[{source: a, weight: 0}]", "a number above 0"),
        ("dev=[a, b]", "give each set a name"),
        ("dev={a/b: c}", "letters, digits"),
    ],
)
def test_wrong_sources_are_refused(override, cure):
    with pytest.raises(InputError, match=cure) as refusal:
        load_recipe("sample/asr", [f"data.{override}"])
    assert "secret" not in str(refusal.value)
