"""`train --dry-run`. Its figures are compared with those of a real run."""

import functools
import re
import shutil
import signal
from dataclasses import dataclass
from types import SimpleNamespace

import psutil
import pytest

from paddlespeech_ckpt.checkpoint.store import Store
from paddlespeech_ckpt.fault_points import Point, listen
from paddlespeech_ckpt.process.memory import peak_resident
from tests.job.test_alerts import hook as hook
from tests.support import device, runs, simulated
from tests.support.faults import Signal, at_step
from tests.support.processes import ROOT, Launcher, cli

UNITS = {"kB": 1 << 10, "MB": 1 << 20, "GB": 1 << 30}
# Its tensors outweigh all else in a checkpoint. A second of audio takes megabytes, and little time.
HUNGRY = """\
extends: asr/conformer_small
data: {train: train.jsonl, dev: dev.jsonl, mel_bins: 12, batch_seconds: 5}
model: {width: 8, planes: 2, layers: 1, feed_forward: 8192, kernel: 3, dropout: 0}
schedule: {warmup: 1 step}
train: {stop: 2 steps, device: cpu}
checkpoint: {every: 2 steps, keep_latest: 2, keep_best: 1}
"""
SPLIT = "a microbatch is split"


def lines_of(text):
    return dict(line.split(": ", 1) for line in text.splitlines() if ": " in line)


def dry_run(recipe, out, *overrides, flags=(), **options):
    return cli(*runs.train_arguments(recipe, out, *overrides), "--dry-run", *flags, **options)


def plan_of(*arguments, **options):
    return lines_of(dry_run(*arguments, **options).expect(0).stdout)


def sizes(text):
    return [float(value) * UNITS[unit] for value, unit in re.findall(r"([\d.]+) ([kMG]B)", text)]


def size_of(folder, pattern="*"):
    return sum(path.stat().st_size for path in folder.rglob(pattern) if path.is_file())


def peak_of(run, name):
    return max(row[f"memory/{name}"] for row in runs.read_jsonl(run / "metrics.jsonl")) * 2**20


@pytest.mark.slow
def test_steps_parameters_disk_and_memory_are_those_of_the_real_run(out, tmp_path):
    recipe = runs.write_recipe(tmp_path / "recipe", HUNGRY)
    keys = ("train.stop=2 epochs", "train.ema=0.9", "train.freeze=['*.before']")
    keys += (f"data.cache={tmp_path / 'cache'}",)
    plan = plan_of(recipe, out, *keys)
    assert not out.exists()
    stderr = runs.train(recipe, out, *keys).expect(0).stderr

    last = runs.saved_steps(out)[-1]
    assert plan["Steps"] == f"{last}, with {last // 2} in an epoch"
    assert f"Training {plan['Parameters'].partition(' trained')[0]} parameters" in stderr
    total, checkpoint, frozen, bundle, _ = sizes(plan["Disk for the run"])
    assert checkpoint == pytest.approx(size_of(runs.checkpoints(out)[-1]), rel=0.05)
    assert frozen == pytest.approx(size_of(out, "frozen_*"), rel=0.05)
    assert bundle == pytest.approx(size_of(out / "model"), rel=0.05)
    # Its best checkpoint may be among the latest, and no save is under way.
    assert size_of(out) < total < size_of(out) + 2.1 * checkpoint
    (cache,) = sizes(plan["Disk for the cache"])
    assert cache == pytest.approx(size_of(tmp_path / "cache"), rel=0.1)
    (host,) = sizes(plan["Host memory"])
    assert host == pytest.approx(peak_of(out, "max_mem_resident"), rel=0.15)
    assert float(plan["Time of a step"].split()[0]) > 0


def test_a_live_run_its_mirror_and_its_webhook_notice_nothing(recipe, out, tmp_path, hook):
    mirror = f"checkpoint.mirror={tmp_path / 'mirror'}"
    runs.train(recipe, out, mirror, faults=[at_step(7, Signal(signal.SIGTERM))]).expect(75)
    shutil.rmtree(tmp_path / "mirror")
    runs.flip_bit(runs.checkpoints(out)[-1] / "config.yaml")  # `train` would set it aside.
    (out / "dropped.jsonl").unlink()
    with Store(out).owned():
        before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
        plan = plan_of(recipe, out, mirror, "train.stop=20 steps", env=hook.env)
        assert plan["Steps"] == "20, with 5 in an epoch; 6 are done"
        assert "are done" not in plan_of(recipe, out, flags=["--resume-from=0"])["Steps"]
        assert "model.hidden" in dry_run(recipe, out, "model.hidden=9", env=hook.env).refusal()
        assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before
    assert not hook.texts


@pytest.fixture(scope="module")
def hungry(tmp_path_factory):
    recipe = runs.write_recipe(tmp_path_factory.mktemp("hungry"), HUNGRY)
    runs.write_jsonl(recipe.parent / "train.jsonl", runs.sample_rows("train", 40))
    return recipe


def resident():
    return psutil.Process().memory_info().rss


@dataclass
class HostWith:
    """The host seems to have so many free megabytes before the first batch."""

    megabytes: int

    def install(self):
        total = functools.cache(lambda: resident() + (self.megabytes << 20))

        def check(context):
            assert peak_resident() < total(), "the system would have ended it"

        psutil.virtual_memory = lambda: SimpleNamespace(available=total() - resident(), total=0)
        listen(Point.BACKWARD, check)


@pytest.mark.slow
def test_a_cpu_finds_the_largest_batch_without_running_out_of_memory(hungry, out):
    assert "Not even the longest" in dry_run(hungry, out, faults=[HostWith(1)]).refusal()
    small = [HostWith(200)]
    refusal = dry_run(hungry, out, "data.batch_seconds=70", faults=small).refusal()
    seconds = float(re.search(r"About ([\d.]+) fits", refusal)[1])
    assert seconds > 10
    runs.train(hungry, out, f"data.batch_seconds={seconds}", faults=small).expect(0)


@pytest.mark.slow
@pytest.mark.simulated
def test_a_device_holds_what_was_forecast_and_no_larger_batch(hungry, tmp_path):
    keys = ("train.device=auto", "decode.beam_size=1")
    megabytes = 60
    env = device.environment(megabytes=megabytes)
    assert "Lower decode.beam_size" in dry_run(hungry, tmp_path / "run", keys[0], env=env).refusal()
    plan = plan_of(hungry, tmp_path / "run", *keys, env=env)
    largest = float(plan["Largest data.batch_seconds"].partition(";")[0])

    def train(name, *more):
        ended = simulated.train(hungry, tmp_path / name, *keys, *more, megabytes=megabytes)
        return simulated.expect(ended).stderr

    assert SPLIT not in train("run")
    peak, total = sizes(plan["Device memory"])
    assert peak == pytest.approx(peak_of(tmp_path / "run", "max_mem_allocated"), rel=0.05)
    assert total == megabytes << 20
    assert SPLIT not in train("largest", f"data.batch_seconds={largest}")
    assert SPLIT in train("larger", f"data.batch_seconds={1.3 * largest}")


@pytest.mark.slow
def test_under_the_launcher_rank_zero_prints_one_plan(recipe, out, tmp_path):
    arguments = (ROOT / "recipes/train.py", recipe, "--out", out, "--dry-run")
    output = Launcher(tmp_path / "log", ["--nproc_per_node", 2], *arguments).wait().expect(0).stderr
    assert output.count("Steps: 12, ") == 1
    assert "on each other rank" in lines_of(output)["Host memory"]
    assert not out.exists()


@pytest.mark.simulated
@pytest.mark.parametrize("flags", [(), ("--dry-run",)])
def test_weights_that_do_not_fit_get_one_message(hungry, out, flags):
    arguments = runs.train_arguments(hungry, out, "train.device=auto", "model.feed_forward=500000")
    ended = cli(*arguments, *flags, env=device.environment(megabytes=8))
    assert "out of memory on the model's weights alone" in ended.refusal()
