"""Text files that would take all memory or time are refused first, and large real ones are read."""

import gzip
import json
import random
import re

import pytest

from paddlespeech_ckpt.decoding.lm_files import files_of
from paddlespeech_ckpt.errors import InputError
from paddlespeech_ckpt.files import read_lines
from tests.support.limits import run_capped

ROW = b'{"audio": "a.wav", "text": "one"}'


def write_gzip(path, opening, block, repeats):
    """Gzip members may follow each other, so gigabytes are written in an instant."""
    path.write_bytes(gzip.compress(opening) + gzip.compress(block) * repeats)
    return path


def assert_refused(done, message):
    assert done.returncode == 2, done.stderr
    assert re.search(message, done.stderr), done.stderr


@pytest.mark.parametrize(
    ("name", "opening", "line", "message"),
    [
        ("array.json.gz", b"[\n", ROW + b",\n", "more than 200 times its size"),
        ("numbers.json.gz", b"[\n", b"0,\n", "more than 200 times its size"),
        ("lines.jsonl.gz", b"", b" " * 999 + ROW + b"\n", "more than 200 times its size"),
        ("blank.jsonl.gz", ROW, b"\n", "100,000 lines in a row are blank"),
        ("wav.scp.gz", b"", b" \r\n", "100,000 lines in a row are blank"),
        ("comments.jsonl.gz", ROW, b"\n# a comment", "more than 200 times its size"),
    ],
)
def test_a_listing_that_unpacks_to_gigabytes(tmp_path, name, opening, line, message):
    path = write_gzip(tmp_path / name, opening, line * (10**7 // len(line)), 400)
    assert_refused(run_capped("data", "check", path, memory_mb=500), f"{name}.*{message}")


def test_a_language_model_of_blank_lines(tmp_path):
    path = write_gzip(tmp_path / "lm.arpa.gz", b"\\data\\\n", b"\n" * 10**7, 2)
    with pytest.raises(InputError, match=r"gz:100002: more than 100,000 lines in a row are blank"):
        files_of(path, 2)


def padded_rows(row):
    """About 10 MB of JSON rows, which shrink no more than a real listing."""
    paddings = [random.Random(seed).randbytes(150).hex() * 30 for seed in range(1100)]
    rows = [json.dumps(row | {"padding": padding}) + ",\n" for padding in paddings]
    return "".join(rows).encode()


def test_a_json_array_of_gigabytes_that_shrinks_like_real_text(tmp_path):
    path = write_gzip(tmp_path / "array.json.gz", b"[\n", padded_rows(json.loads(ROW)), 200)
    assert_refused(run_capped("data", "check", path), "more than 500 MB. Write it as JSON Lines")


def test_wenetspeech_may_be_larger_than_the_memory(tmp_path):
    segment = {"sid": "S0", "begin_time": 0, "end_time": 1.5, "text": "one", "subsets": ["L"]}
    others = padded_rows({"path": "a.opus", "segments": [segment]})
    path = write_gzip(tmp_path / "WenetSpeech.json.gz", b'{"audios": [\n', others, 60)
    last = json.dumps({"path": "b.opus", "segments": [segment | {"subsets": ["DEV"]}]})
    with gzip.open(path, "at") as file:
        file.write(last + "]}")
    out = tmp_path / "dev.jsonl"
    done = run_capped("data", "convert", f"{path}#DEV", "--out", out, memory_mb=300)
    assert done.returncode == 0, done.stderr
    row = {"id": "S0", "audio": "b.opus", "text": "one", "start": 0, "duration": 1.5}
    assert json.loads(out.read_text()) == row | {"subsets": ["DEV"]}


def test_a_wenetspeech_recording_that_never_ends(tmp_path):
    opening = b'{"audios": [\n{"segments": [\n'
    path = write_gzip(tmp_path / "WenetSpeech.json.gz", opening, padded_rows({}), 200)
    done = run_capped("data", "check", path, memory_mb=500)
    assert_refused(done, "recording 1 .* more than 50,000,000 characters")


def test_a_manifest_whose_rows_differ_only_in_a_counter_is_within_the_limits(tmp_path):
    lines = [
        json.dumps({"audio": f"/data/corpora/wake_word/train/{n:08}.wav", "text": "hello " * 40})
        for n in range(50_000)
    ]
    (tmp_path / "a.gz").write_bytes(gzip.compress("\n\n\n\n".join(lines).encode()))
    assert "".join(read_lines(tmp_path / "a.gz")).split("\n\n\n\n") == lines
