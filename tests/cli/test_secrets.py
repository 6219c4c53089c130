"""No output shows a secret, and no name or text forges a row."""

import base64
import functools
import http.server
import io
import json
import logging
import os
import shutil
import stat
import sys
import tarfile
from pathlib import Path

import pytest

from paddlespeech_ckpt import InputError
from paddlespeech_ckpt.fault_points import Point
from paddlespeech_ckpt.redaction import remember_secrets, without_secrets
from paddlespeech_ckpt.terminal import log, print_table
from tests.support import runs
from tests.support.faults import At
from tests.support.loopback import QuietHandler, serve
from tests.support.processes import Launcher, cli

SECRET = "Sup3rS3cretValue"
AUDIO = runs.SAMPLE / "audio/test_000.ogg"


class Server(QuietHandler):
    """A corpus for those who log in, and a chat. It quotes the requests that it refuses."""

    def do_GET(self):
        login = base64.b64encode(f"me:{SECRET}".encode()).decode()
        if self.headers["Authorization"] != f"Basic {login}":
            self.send_error(403, f"no access to {self.path}")
            return
        self.send_response(200)
        self.end_headers()
        self.wfile.write(self.server.corpus)

    def do_POST(self):
        self.server.alerts.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"ok")


@pytest.fixture
def server(tmp_path, monkeypatch):
    with serve(Server) as server:
        server.alerts = []
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setenv("PADDLESPEECH_CKPT_WEBHOOK", f"{server.address}/services/chat")
        monkeypatch.setenv("PADDLESPEECH_CKPT_CACHE", str(tmp_path / "cache"))
        monkeypatch.chdir(tmp_path)
        yield server


def assert_nowhere(ended, server, folder):
    names = [str(path) for path in folder.rglob("*")]
    files = [content.decode("latin-1") for content in runs.contents(folder).values()]
    for text in (ended.stdout, ended.stderr, *server.alerts, *names, *files):
        assert SECRET not in text


def signed(server, name):
    return f"{server.address}/{name}?X-Amz-Signature={SECRET}"


@pytest.mark.parametrize("key", ["data.corpus_url", "data.dev"])
def test_a_refused_download_shows_no_signature(server, recipe, out, tmp_path, key):
    name = "fsdd/asr" if key == "data.corpus_url" else recipe
    ended = runs.train(name, out, f"{key}={signed(server, 'files/dev.tar')}")
    assert f"{server.address}/files/dev.tar" in ended.refusal()
    assert f"{server.address}/files/dev.tar" in server.alerts[0]
    assert_nowhere(ended, server, tmp_path)


def test_a_corpus_is_fetched_with_a_password_that_is_not_shown(server, out, tmp_path):
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as tar:
        tar.add(AUDIO, "other/a.ogg")
    server.corpus = archive.getvalue()
    url = server.address.replace("://", f"://me:{SECRET}@")
    ended = runs.train("fsdd/asr", out, f"data.corpus_url={url}/fsdd.tar")
    assert f"Fetching {server.address}/fsdd.tar" in ended.stderr
    assert (tmp_path / "cache/corpora/fsdd/other/a.ogg").read_bytes() == AUDIO.read_bytes()
    assert_nowhere(ended, server, tmp_path)


@pytest.mark.parametrize(
    ("argument", "cure"),
    [
        ("--out={}", "set checkpoint.mirror"),
        ("--init-from={}", "Name a path on a disk"),
        ("--set=data.audio_dir={}", "to a disk"),
        ("--set=data.noise.folder={}", "to a disk"),
        ("--set=data.cache={}", "to a disk"),
        ("--set=decode.lm={}", "to a disk"),
    ],
)
def test_a_url_is_refused_where_only_a_path_works(server, recipe, out, tmp_path, argument, cure):
    url = signed(server, "a").replace("://", f"://me:{SECRET}@")
    ended = cli("train", recipe, "--out", out, argument.format(url))
    assert f"{server.address}/a" in ended.refusal()
    assert cure in ended.refusal()
    assert os.listdir(tmp_path) == []
    assert_nowhere(ended, server, tmp_path)


def test_a_signed_listing_is_cached_without_its_signature(server, tmp_path):
    files = functools.partial(http.server.SimpleHTTPRequestHandler, directory=runs.SAMPLE)
    with serve(files) as store:
        ended = cli("data", "check", f"{signed(store, 'dev.jsonl')}/{SECRET}", "--json").expect(0)
    assert json.loads(ended.stdout)["utterances"] == 30
    assert_nowhere(ended, server, tmp_path)


def fail_with_secrets():
    raise LookupError(f"s3://KEY:{SECRET}@bucket/a, {os.environ['AWS_SECRET_ACCESS_KEY']}")


def test_dropped_rows_and_a_traceback_show_no_secret(server, recipe, out, tmp_path_factory):
    rows = [*runs.sample_rows("train", 12), {"audio": signed(server, "a.wav"), "text": "one"}]
    listing = runs.write_jsonl(tmp_path_factory.mktemp("listing") / "train.jsonl", rows)
    ended = runs.train(
        recipe,
        out,
        f"data.train={listing}",
        "data.max_dropped=0.5",
        faults=[At(Point.WRITE_FILE, fail_with_secrets, file="config.yaml")],
        env={"AWS_SECRET_ACCESS_KEY": f"other{SECRET}"},
    ).expect(1)
    for text in (ended.stderr, (out / "train.log").read_text()):
        assert "LookupError: s3://bucket/a, [hidden]" in text
    assert "s3://bucket/a, [hidden]" in server.alerts[0]
    (dropped,) = runs.read_jsonl(out / "dropped.jsonl")
    assert dropped["reason"].endswith("/a.wav")
    assert_nowhere(ended, server, out.parent)
    checked = cli("data", "check", listing, "--json", "--set=data.max_dropped=0.5").expect(0)
    assert json.loads(checked.stdout)["dropped"][0]["reason"].endswith("/a.wav")


def test_a_users_program_sees_no_secret_in_errors_or_in_its_own_log():
    url = f"s3://KEY:{SECRET}@bucket/a"
    assert str(InputError(f"{Path(url)} is wrong")) == "s3:/bucket/a is wrong"
    handler = logging.StreamHandler(io.StringIO())
    log.addHandler(handler)
    log.info("Reading %s, 100%% of it.", url)
    log.removeHandler(handler)
    assert handler.stream.getvalue() == "Reading s3://bucket/a, 100% of it.\n"


def test_a_signature_is_hidden_when_it_is_quoted_without_its_url():
    remember_secrets("https://host/corpus.tar?name=corpus.tar&X-Amz-Signature=0123%2Fabcdef")
    assert without_secrets("corpus.tar: 0123/abcdef is wrong") == "corpus.tar: [hidden] is wrong"


def test_only_their_owner_can_read_the_launchers_files_with_the_environment(tmp_path):
    command = Path(sys.executable).with_name("paddlespeech-ckpt")
    environment = os.environ | {"AWS_SECRET_ACCESS_KEY": SECRET}
    launcher = Launcher(tmp_path, ["--nproc_per_node", 1], command, "recipes", env=environment)
    launcher.wait().expect(0)
    files = [path for path in tmp_path.iterdir() if SECRET in path.read_text()]
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}


def test_a_files_name_forges_no_row(unbroken, tmp_path):
    audio = shutil.copy(AUDIO, tmp_path / "a\tyes\nb\u2028c\x1b[2J.ogg")
    (row,) = cli("transcribe", unbroken(), audio).expect(0).stdout.splitlines()
    name, _ = row.split("\t")
    assert name == rf"{tmp_path}/a\tyes\nb\u2028c\x1b[2J.ogg"
    (row,) = cli("transcribe", unbroken(), audio, "--json").expect(0).stdout.splitlines()
    assert json.loads(row)["path"] == str(audio)


def test_a_files_name_forges_no_line_of_evaluate(unbroken, tmp_path):
    rows = runs.sample_rows("dev", 2)
    rows[1] |= {"audio": "a\nforged.wav"}
    listing = runs.write_jsonl(tmp_path / "dev.jsonl", rows)
    ended = cli("evaluate", unbroken(), listing, "--set=data.max_dropped=0.5").expect(0)
    assert rf"no file {tmp_path}/a\nforged.wav" in ended.stderr


def test_a_cell_forges_no_row_of_a_table(capsys):
    print_table(("name", "n"), [("a\nb\tc", 1)])
    assert capsys.readouterr().out.splitlines() == ["name     n", r"a\nb\tc  1"]
