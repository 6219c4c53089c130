import json
import shutil

import numpy as np
import pytest
import soundfile

from paddlespeech_ckpt.data.sources import read_source
from paddlespeech_ckpt.data.sources.rules import Rules
from tests.support import runs
from tests.support.processes import cli, fresh_cli

ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


@pytest.fixture
def manifest(tmp_path):
    noise = np.random.default_rng(0).normal(size=(8000, 2)) / 9
    sounds = {
        "good": noise,
        "silent": noise * 0,
        "nan": noise * np.nan,
        "hollow": noise[:0],
        "long": np.tile(noise, (61, 1)),
    }
    for name, samples in sounds.items():
        soundfile.write(tmp_path / f"{name}.wav", samples, 8000, "FLOAT")
    soundfile.write(tmp_path / "hours.wav", np.tile(noise[:, 0], 451), 1000)
    (tmp_path / "zero.wav").touch()
    (tmp_path / "junk.wav").write_text("not audio")
    rows = [
        {"id": name, "audio": f"{name}.wav", "text": "ab", "speaker": "[b]s"}
        for name in (*sounds, "hours", "zero", "junk", "gone")
    ]
    more = [{"id": "mute", "text": " "}, {"id": "wordy", "text": "aa" * 9}, {"id": "good"}]
    return runs.write_jsonl(tmp_path / "m.jsonl", rows + [rows[0] | row for row in more])


def test_check_gives_each_dropped_utterance_its_line_and_reason(manifest):
    summary = json.loads(
        cli("data", "check", manifest, "--recipe", "sample/asr", "--json").expect(2).stdout
    )
    assert (summary["utterances"], summary["seconds"]) == (1, 1.0)
    assert [
        (row["line"], row["id"], row["reason"].partition(":")[0]) for row in summary["dropped"]
    ] == [
        (2, "silent", "silent audio"),
        (3, "nan", "non-finite audio"),
        (4, "hollow", "empty audio"),
        (5, "long", "too long"),
        (6, "hours", "too long"),
        (7, "zero", "empty audio"),
        (8, "junk", "unreadable audio"),
        (9, "gone", "missing audio"),
        (10, "mute", "empty text"),
        (11, "wordy", "too short for its text"),
        (12, "good", "repeated id"),
    ]


def test_check_for_people_and_without_a_models_rule(manifest):
    ended = cli("data", "check", manifest, "--set", "data.max_dropped=0.9").expect(0)
    for line in (
        "utterances   2",
        "1: [b]s (2)",
        "8000 Hz (2)",
        "rare tokens  b\n",
        "#",
        "m.jsonl:9: gone: missing audio",
    ):
        assert line in ended.stdout
    assert "upsampling" in ended.stderr
    assert "mixed down" in ended.stderr
    assert "data segment' cuts long recordings" in ended.stderr


def test_overlap_with_the_test_set_is_a_warning(recipe):
    train = recipe.parent / "train.jsonl"
    copy = shutil.copy(train, recipe.parent / "copy.jsonl")
    ended = cli("data", "check", train, "--recipe", recipe, "--set", f"data.test={copy}").expect(0)
    assert "overlap in 12 recordings" in ended.stderr
    ended = cli("data", "check", copy, "--recipe", recipe, "--set", f"data.test={copy}", "--json")
    assert len(json.loads(ended.expect(0).stdout)["overlap"]["train"]) == 12


def test_an_unreadable_source_still_prints_json(tmp_path):
    ended = cli("data", "check", tmp_path / "gone.csv", "--json")
    assert "No such file" in ended.refusal()
    assert json.loads(ended.stdout)["utterances"] == 0


@pytest.mark.parametrize("out", ["beside.jsonl", "elsewhere/m.jsonl"])
def test_convert_keeps_every_row_in_any_locale(tmp_path, out):
    shutil.copy(runs.SAMPLE / "audio/dev_000.ogg", tmp_path / "语 音.ogg")
    (source := tmp_path / "m.csv").write_text(
        "File;Text;Start\n语 音.ogg;你好;0,5\n", encoding="gbk"
    )
    fresh_cli(
        "data",
        "convert",
        source,
        "--out",
        tmp_path / out,
        "--set",
        "data.encoding=gbk",
        env=ASCII,
    ).expect(0)
    assert [u.to_json() for u in read_source(tmp_path / out)] == [
        u.to_json() for u in read_source(source, Rules("gbk"))
    ]
    assert "你 好" in fresh_cli("data", "check", tmp_path / out, env=ASCII).expect(0).stdout


def test_a_recipe_with_chinese_paths_trains_in_an_ascii_locale(tmp_path, out):
    recipe = runs.write_recipe(tmp_path / "语音")
    (recipe.parent / "dev.jsonl").rename(recipe.parent / "开发.jsonl")
    recipe.write_text(recipe.read_text().replace("dev.jsonl", "开发.jsonl"), encoding="utf-8")
    fresh_cli(*runs.train_arguments(recipe, out, "train.stop=1 step"), env=ASCII).expect(0)
    assert "语音/开发.jsonl" in (out / "config.yaml").read_text(encoding="utf-8")


@pytest.mark.parametrize("text", [{}, {"text": "one"}])
def test_convert_warns_of_a_listing_without_texts(tmp_path, text):
    row = {"audio": str(runs.SAMPLE / "audio/dev_000.ogg"), **text}
    runs.write_jsonl(tmp_path / "in.jsonl", [row])
    ended = cli("data", "convert", tmp_path / "in.jsonl", "--out", tmp_path / "out.jsonl").expect(0)
    assert ("no utterance has a text" in ended.stderr) == (not text)
