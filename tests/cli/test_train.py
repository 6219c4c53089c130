import json
import os
import pty
import re
import subprocess
import sys

import numpy as np
import pytest

from tests.support import runs
from tests.support.processes import cli, fresh_cli


def test_the_run_folder(unbroken):
    run = unbroken()
    names = {
        "config.yaml",
        "train.log",
        "metrics.jsonl",
        "dropped.jsonl",
        "results.json",
        "visualdl",
        "model",
        "checkpoints",
    }
    assert {path.name for path in run.iterdir()} == names
    results = json.loads((run / "results.json").read_text())
    assert results["step"] == 12
    assert {"wer", "cer"} <= results["test"].keys()
    assert {"config.yaml", "tokens.txt", "statistics.json"} <= {
        p.name for p in runs.checkpoints(run)[0].iterdir()
    }
    assert re.search(
        r"iter: 2/12, Rank: 0, loss: \d+\.\d{6}, .*avg_ips: [\d.]+ sequences/sec",
        (run / "train.log").read_text(),
    )


def test_visualdl_gets_what_people_watch(unbroken):
    logdir, rows = unbroken() / "visualdl", runs.read_jsonl(unbroken() / "metrics.jsonl")
    for tag in (
        "train/lr",
        "train/grad_norm",
        "speed/audio_seconds_per_second",
        "dev/wer",
        "memory/max_mem_resident",
    ):
        assert [point.value for point in runs.curve(logdir, tag)] == pytest.approx(
            [r[tag] for r in rows if tag in r]
        )
    assert (
        "[reference: " in runs.curve(logdir, "transcripts/0", "text")[-1].text.encoded_text_string
    )
    table = runs.curve(logdir, "hparam", "hyper_parameters")[0].hparam
    latest = {info.name: runs.curve(logdir, info.name)[-1].value for info in table.metricInfos}
    results = json.loads((unbroken() / "results.json").read_text())
    assert latest["final/test_wer"] == pytest.approx(results["test"]["wer"])
    settings = table.hparamInfos
    assert {info.name: info.int_value for info in settings}["model/hidden"] == 8


def test_logged_losses_are_true_averages(recipe, unbroken, out):
    runs.train(recipe, out, "train.log_every=1 step").expect(0)
    each, last = [row["train/loss"] for row in runs.history(out)], 0
    for row in runs.history(unbroken()):
        assert row["train/loss"] == pytest.approx(np.mean(each[last : row["step"]]))
        last = row["step"]


def test_a_terminal_gets_a_progress_bar_instead_of_lines(recipe, out):
    reader, writer = pty.openpty()
    line = [sys.executable, "-m", "paddlespeech_ckpt", *map(str, runs.train_arguments(recipe, out))]
    process = subprocess.Popen(
        line, stderr=writer, env=os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    )
    os.close(writer)
    shown = b""
    with pytest.raises(OSError), open(reader, "rb", buffering=0) as screen:  # noqa: PT011, PT012
        while True:
            shown += screen.read(4096)
    assert process.wait() == 0
    assert re.search(r"12/12.* loss [\d.]+ +\d+ audio s/s .*left", shown.decode())
    assert b"iter: " not in shown


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sample/ars"], "Did you mean 'sample/asr'"),
        (["sample/asr", "--set", "train.stop=3", "minutes"], "needs quotes"),
        (["missing.yaml"], "there is no file missing.yaml"),
        (
            ["sample/asr", "--set", "optimizer.rl=1"],
            "--set optimizer.rl=1: optimizer.rl: unknown key",
        ),
        (["sample/asr", "--set", "data.train=missing.jsonl"], "missing.jsonl: No such file"),
        (["fsdd/asr", "--corpus", "missing"], "there is no such folder"),
        (["sample/asr", "--profiler-options", "x=1"], "unknown key 'x'"),
        (["sample/asr", "--init-from", "missing"], "missing: there is no such folder"),
    ],
)
def test_wrong_input_gets_one_message(out, arguments, message):
    assert message in cli("train", *arguments, "--out", out).refusal()


def test_three_utterances_and_a_huge_batch_still_train(tmp_path, recipe, out):
    manifest = runs.write_jsonl(tmp_path / "m.jsonl", runs.sample_rows("train", 3))
    options = (
        f"data.train={manifest}",
        "data.dev=null",
        "data.test=null",
        "data.batch_seconds=1e6",
        "train.stop=2 epochs",
    )
    assert (
        "1 training utterances became the dev set"
        in runs.train(recipe, out, *options).expect(0).stderr
    )
    assert json.loads((out / "results.json").read_text())["step"] == 2


def test_dropped_utterances_are_named_listed_and_limited(tmp_path, recipe, out):
    first, *rest = runs.sample_rows("train", 4)
    manifest = runs.write_jsonl(
        tmp_path / "m.jsonl", [*rest, first | {"id": "../\x1b[2J[b]x", "text": "o" * 80}]
    )
    message = runs.train(recipe, out, f"data.train={manifest}").refusal()
    assert "1 of 4 utterances" in message
    assert "m.jsonl:4: ../\\x1b[2J[b]x: too short for its text" in message
    assert [row["line"] for row in runs.read_jsonl(out / "dropped.jsonl")] == [4]
    allowed = runs.train(
        recipe, out, f"data.train={manifest}", "data.max_dropped=0.25", "train.stop=1 step"
    )
    assert "it needs 159" in allowed.expect(0).stderr
    assert "\x1b" not in allowed.stderr


@pytest.mark.parametrize(
    "command",
    [
        "--help",
        "recipes sample/asr",
        "ckpt list RUN",
        "ckpt verify RUN",
        "compare RUN",
        "data check DATA --recipe sample/asr",
    ],
)
def test_commands_for_a_login_node_never_import_paddle(unbroken, recipe, command):
    names = {"RUN": unbroken(), "DATA": recipe.parent / "dev.jsonl"}
    ended = fresh_cli(
        *(names.get(word, word) for word in command.split()), env={"PYTHONPROFILEIMPORTTIME": "1"}
    )
    imported = {line.rpartition("|")[2].strip() for line in ended.expect(0).stderr.splitlines()}
    assert "paddlespeech_ckpt.cli" in imported
    assert not imported & {"paddle", "visualdl", *["numpy", "pydantic"] * (command == "--help")}


def test_doctor_reports_two_paddle_builds(tmp_path):
    for name in ("paddlepaddle", "paddlepaddle_gpu"):
        (info := tmp_path / f"{name}-2.6.2.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {name}\nVersion: 2.6.2\n")
    ended = fresh_cli("doctor", env={"PYTHONPATH": f"{tmp_path}:{os.environ['PYTHONPATH']}"})
    assert "pip uninstall paddlepaddle paddlepaddle-gpu" in ended.refusal()


def test_no_command_imports_paddle_before_it_can_be_tuned():
    modules = "evaluate", "export", "synthesize", "train", "transcribe", "tune"
    imports = ", ".join(f"paddlespeech_ckpt.cli.{name}" for name in modules)
    code = f"import sys, {imports}; sys.exit('paddle' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
