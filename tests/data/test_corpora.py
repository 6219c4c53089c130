import http.server
import io
import tarfile
import threading

import numpy as np
import pytest

from paddlespeech_ckpt.audio.io import wav_bytes
from paddlespeech_ckpt.data.corpora import read_corpus
from paddlespeech_ckpt.errors import InputError
from tests.support import runs


def archive(names):
    buffer, rng = io.BytesIO(), np.random.default_rng(0)
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name in names:
            info, data = tarfile.TarInfo(name), wav_bytes(rng.normal(size=8000) / 9, 8000)
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))
        link = tarfile.TarInfo("fsdd/link")
        link.type, link.linkname = tarfile.SYMTYPE, "/"
        tar.addfile(link)
    return buffer.getvalue()


class Archive(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) * server.ranges
        server.starts.append(start)
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(server.body) - start))
        self.end_headers()
        self.wfile.write(
            server.body[start:][: 5000 if len(server.starts) <= server.breaks else None]
        )

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    with http.server.HTTPServer(("127.0.0.1", 0), Archive) as server:
        server.body = archive(f"fsdd/recordings/7_ann_{take}.wav" for take in (0, 5, 9))
        server.starts, server.breaks, server.ranges = [], 0, True
        server.url = f"http://127.0.0.1:{server.server_port}/fsdd.tar.gz"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("ranges", [True, False])
def test_a_download_resumes_and_happens_once(server, tmp_path, ranges):
    server.breaks, server.ranges = 4, ranges
    with pytest.raises(InputError, match="Run again to continue"):
        read_corpus("fsdd", None, server.url, tmp_path)
    for _ in range(2):
        splits = read_corpus("fsdd", None, server.url, tmp_path)
    assert server.starts == [n * 5000 * ranges for n in range(5)]
    assert {name: [(u.id, u.text, u.speaker) for u in rows] for name, rows in splits.items()} == {
        name: [(f"7_ann_{take}", "seven", "ann")]
        for name, take in (("train", 9), ("dev", 5), ("test", 0))
    }
    assert not list(tmp_path.rglob("link"))


@pytest.mark.parametrize(
    "body", [archive(["../../../escaped.wav"]), b"<html>"], ids=["escaping", "no tar"]
)
def test_an_unsound_archive_is_refused(server, tmp_path, body):
    server.body = body
    with pytest.raises(InputError, match="not a sound tar archive"):
        read_corpus("fsdd", None, server.url, tmp_path)
    assert not list(tmp_path.rglob("*.wav"))


def test_a_wrong_folder_says_what_is_missing(tmp_path):
    with pytest.raises(InputError, match=r"'etc/an4_train\.fileids' is not in it"):
        read_corpus("an4", tmp_path, None, tmp_path)


def test_the_embedded_corpus_is_small_and_its_splits_share_no_text(tmp_path):
    texts = [u.text for rows in read_corpus("sample", None, None, tmp_path).values() for u in rows]
    assert len(set(texts)) == len(texts) == 345
    assert sum(path.stat().st_size for path in runs.SAMPLE.rglob("*.*")) < 3e6


@pytest.mark.corpus
def test_the_real_corpora_have_their_official_test_sets(tmp_path):
    fsdd, an4 = (
        read_corpus(name, runs.SHARED_DATA / name, None, tmp_path) for name in ("fsdd", "an4")
    )
    assert [len(rows) for rows in fsdd.values()] == [2520, 180, 300]
    assert (len(an4["train"]) + len(an4["dev"]), len(an4["test"])) == (948, 130)
    assert sum(len(u.text.split()) for u in an4["test"]) == 773
    assert not {u.speaker for u in an4["train"]} & {u.speaker for u in an4["dev"]}
