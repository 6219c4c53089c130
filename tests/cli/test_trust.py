"""Somebody else's model runs no code, and the user's own needs no flag."""

import json
import os
import shutil
import sys

import pytest

from paddlespeech_ckpt import load_model
from paddlespeech_ckpt.checkpoint import folder
from paddlespeech_ckpt.files import checksum
from paddlespeech_ckpt.inference.bundle import read_bundle
from tests.support import runs
from tests.support.processes import Process, cli
from tests.support.speech import EXPORTS, ROWS, TEXTS

AUDIO = runs.SAMPLE / "audio/test_000.ogg"
DEV = runs.SAMPLE / "dev.jsonl"
MODULE = """\
import sys

from paddlespeech_ckpt.tasks.asr import AsrTask

print("{owner} code has run", file=sys.stderr)


class Theirs(AsrTask):
    pass
"""
FOREIGN = "foreign code has run"
OWN = "own code has run"


@pytest.fixture(autouse=True)
def _empty_home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "home"))


def with_task(source, out, task_folder=None):
    """Write a copy of a model whose task is `named:Theirs`."""
    bundle = read_bundle(source)
    config = bundle.files["config.yaml"]
    bundle.files["config.yaml"] = b"task: named:Theirs\n" + config.partition(b"\n")[2]
    if task_folder:
        bundle.files["task_folder.txt"] = os.fsencode(task_folder)
    folder.write(out, bundle)
    return out


def write_module(place, owner):
    place.mkdir(exist_ok=True)
    (place / "named.py").write_text(MODULE.format(owner=owner))


@pytest.fixture
def foreign(unbroken, tmp_path, monkeypatch):
    """A bundle that names a module inside it. It is the current folder too."""
    bundle = with_task(unbroken(), tmp_path / "foreign", tmp_path / "foreign")
    write_module(bundle, "foreign")
    monkeypatch.chdir(bundle)
    return bundle


def assert_refused(ended):
    assert "pass --trust-code" in ended.refusal()
    assert FOREIGN not in ended.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        ("transcribe", ".", AUDIO),
        ("synthesize", ".", "--text=one", "--out=../a.wav"),
        ("synthesize", EXPORTS / "fastspeech2", "--vocoder=.", "--text=one", "--out=../a.wav"),
        ("evaluate", ".", DEV),
        ("evaluate", EXPORTS.parent / "v1_runs/fastspeech2", DEV, "--recogniser=."),
        ("tune", ".", DEV),
        ("export", ".", "--format=onnx", "--out=../x"),
        ("export", ".", "--format=inference", "--out=../x"),
        ("export", ".", "--format=transformers", "--out=../x"),
        ("recipes", "./config.yaml"),
        ("train", "./config.yaml", "--out=../x"),
    ],
    ids=lambda arguments: arguments[0],
)
def test_no_command_imports_a_foreign_models_code(foreign, arguments):
    assert_refused(cli(*arguments))


def test_nor_does_a_recipes_judge(foreign, tmp_path, out):
    recipe = runs.write_recipe(tmp_path / "voice", runs.TINY_BY_TASK["tts"])
    assert_refused(runs.train(recipe, out, f"judge.recogniser={foreign}"))


def test_what_needs_only_the_files_works_without_the_code(foreign, recipe, out):
    start = *runs.train_arguments(recipe, out, "train.stop=1 step"), "--init-from=."
    for arguments in (("ckpt", "verify", "."), ("export", ".", "--out=../copy"), start):
        assert FOREIGN not in cli(*arguments).expect(0).stderr


def test_the_flag_runs_a_models_code_and_is_needed_each_time(foreign, unbroken):
    expected = cli("transcribe", unbroken(), AUDIO).expect(0).stdout
    trusted = cli("transcribe", foreign, AUDIO, "--trust-code").expect(0)
    assert trusted.stdout == expected
    assert FOREIGN in trusted.stderr
    assert_refused(cli("transcribe", foreign, AUDIO))


def test_an_onnx_folder_needs_the_flag_too(tmp_path):
    export = shutil.copytree(EXPORTS / "u2", tmp_path / "export")
    config = export / "assets/config.yaml"
    config.write_text(config.read_text().replace("task: asr", "task: named:Theirs"))
    manifest = json.loads((export / "export.json").read_text())
    manifest["files"]["assets/config.yaml"] = checksum(config)
    (export / "export.json").write_text(json.dumps(manifest))
    write_module(export, "foreign")
    arguments = "transcribe", export, ROWS[0]["audio"], "--set=decode.method=beam"
    assert cli(*arguments, "--trust-code").expect(0).stdout.endswith(f"\t{TEXTS[0]}\n")
    assert_refused(cli(*arguments))


def load_as_python_c_would(path, trust_code):
    sys.path.insert(0, "")
    load_model(path, trust_code=trust_code)


def test_load_model_needs_trust_code(foreign):
    refused = Process(load_as_python_c_would, foreign, False).wait().expect(1)
    assert "trust_code=True" in refused.stderr
    assert FOREIGN not in refused.stderr
    assert FOREIGN in Process(load_as_python_c_would, foreign, True).wait().expect(0).stderr


def test_a_trained_task_needs_no_flag_and_no_other_can_pass_as_it(tmp_path, out, monkeypatch):
    recipe = runs.write_recipe(tmp_path / "code")
    write_module(recipe.parent, "first")
    runs.train(recipe, out, "train.stop=1 step").expect(0)
    assert not (tmp_path / "home").exists()
    recipe.write_text(f"task: named:Theirs\n{runs.TINY}")
    runs.train(recipe, tmp_path / "own", "train.stop=1 step").expect(0)
    write_module(recipe.parent, "own")
    assert OWN in cli("transcribe", tmp_path / "own", AUDIO).expect(0).stderr

    same_name = with_task(out, tmp_path / "same_name", tmp_path / "same_name")
    same_folder = with_task(out, tmp_path / "same_folder", recipe.parent)
    write_module(same_name, "foreign")
    write_module(same_folder, "foreign")
    assert_refused(cli("transcribe", same_name, AUDIO))
    monkeypatch.chdir(same_folder)
    loaded = Process(load_as_python_c_would, same_folder, False).wait().expect(0)
    assert OWN in loaded.stderr
    assert FOREIGN not in loaded.stderr
    (recipe.parent / "named.py").unlink()
    assert_refused(cli("transcribe", same_folder, AUDIO))


def test_an_unrecorded_task_needs_the_flag_once_for_each_version(unbroken, tmp_path):
    write_module(tmp_path / "code", "own")
    older = with_task(unbroken(), tmp_path / "older", tmp_path / "code")
    assert_refused(cli("transcribe", older, AUDIO))
    cli("transcribe", older, AUDIO, "--trust-code").expect(0)
    assert OWN in cli("transcribe", older, AUDIO).expect(0).stderr
    write_module(tmp_path / "code", "foreign")
    assert_refused(cli("transcribe", older, AUDIO))


@pytest.mark.parametrize("link", ["decoding", "decoding/words.txt"])
def test_a_link_out_of_a_runs_decoding_folder_is_not_followed(finished, tmp_path, link):
    private = tmp_path / "private/decoding"
    private.mkdir(parents=True)
    (private / "words.txt").write_text("a private text")
    (finished / "results.json").unlink()  # So a checkpoint is read, with the run's decoding/.
    (finished / link).parent.mkdir(exist_ok=True)
    (finished / link).symlink_to(private.parent / link)
    for name, command in (("a", ["export"]), ("b", ["ckpt", "average", "--last=1"])):
        ended = cli(*command, finished, "--out", tmp_path / name).expect(0)
        assert b"a private text" not in runs.contents(tmp_path / name).values()
        assert "words.txt is not read" in ended.stderr
