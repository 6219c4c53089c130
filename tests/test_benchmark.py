"""The benchmark's arithmetic, and that it can still drive `train`. No test here judges a time."""

import itertools
import subprocess
import sys

import pytest
import soundfile

from tests.support.processes import ROOT
from tests.support.runs import read_jsonl
from tools.benchmarks.parts import figures
from tools.benchmarks.parts.bench import Bench, Run


def test_sides_take_turns_and_ratios_are_paired():
    ticks = itertools.count(1)
    ours, theirs = figures.alternate(3, ticks.__next__, ticks.__next__)
    assert (ours, theirs) == ([1, 3, 5], [2, 4, 6])
    expected = "| A | 3 (1 to 5) | B | 4 (2 to 6) | 0.75 (0.5 to 0.833) |"
    assert figures.row("A", ours, "B", theirs) == expected


def test_speed_leaves_out_the_start_and_the_warm_up():
    pairs = [(110, 99), (115, 99), (116, 30), (119, 10)]
    run = Run(100, [{"time": time, "seconds": seconds} for time, seconds in pairs])
    assert (run.first_step, run.speed) == (10, 10)


def test_the_stopwatch_notes_every_step_of_a_real_run(recipe, tmp_path):
    bench = Bench(tmp_path, tmp_path, None, "cpu", rounds=1)
    steps = bench.run_ours(recipe, "train.stop=1 epoch").steps
    rows = read_jsonl(recipe.parent / "train.jsonl")
    heard = sum(soundfile.info(recipe.parent / row["audio"]).duration for row in rows)
    assert len(steps) == 5
    assert sum(step["seconds"] for step in steps) == pytest.approx(heard, rel=0.05)
    assert all(0 <= step["padding"] < step["frames"] for step in steps)


def benchmarks(*arguments):
    line = [sys.executable, "-m", "tools.benchmarks", *arguments]
    return subprocess.run(line, capture_output=True, text=True, cwd=ROOT)


def test_one_command_lists_the_benchmarks_and_runs_each():
    assert "manifest Time and memory to read a manifest" in " ".join(benchmarks().stdout.split())
    assert benchmarks("manifest", "30").stdout.startswith("30 lines, ")
    unknown = benchmarks("parts")
    assert unknown.returncode == 1
    assert "there is no benchmark named parts" in unknown.stderr
