import dataclasses
import gzip
import hashlib
import io
import tarfile
from pathlib import Path

import numpy as np
import pytest

from paddlespeech_ckpt.audio.io import read_audio, wav_bytes
from paddlespeech_ckpt.data.corpora import CORPORA, read_corpus
from paddlespeech_ckpt.data.corpora.download import Checksum
from paddlespeech_ckpt.errors import InputError, RunError
from tests.support import loopback, runs


@pytest.fixture(autouse=True)
def _offline(monkeypatch):
    loopback.forbid_other_hosts(monkeypatch)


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


class Archive(loopback.QuietHandler):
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


@pytest.fixture
def server():
    with loopback.serve(Archive) as server:
        server.body = archive(f"fsdd/recordings/7_ann_{take}.wav" for take in (0, 5, 9))
        server.starts, server.breaks, server.ranges = [], 0, True
        server.url = f"{server.address}/fsdd.tar.gz"
        yield server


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


def aishell_files():
    """`data_aishell` as published: a transcript, and an archive for each speaker."""
    files, lines = {}, []
    for speaker, split in (
        ("S0002", "train"),
        ("S0003", "train"),
        ("S0724", "dev"),
        ("S0764", "test"),
    ):
        keys = [f"BAC009{speaker}W{n:04}" for n in range(3)]
        files[f"wav/{speaker}.tar.gz"] = archive(f"{split}/{speaker}/{key}.wav" for key in keys)
        lines += [f"{key} 你好 世界\n" for key in keys[:2]]  # the third has no transcript
    return files | {"transcript/aishell_transcript_v0.8.txt": "".join(lines).encode()}


def aishell_archive():
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name, data in aishell_files().items():
            info = tarfile.TarInfo(f"data_aishell/{name}")
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


@pytest.fixture
def aishell(tmp_path):
    folder = tmp_path / "data_aishell"
    for name, data in aishell_files().items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def assert_all_of_aishell(splits):
    assert {name: [u.speaker for u in rows] for name, rows in splits.items()} == {
        "train": ["S0002", "S0002", "S0003", "S0003"],
        "dev": ["S0724", "S0724"],
        "test": ["S0764", "S0764"],
    }
    for rows in splits.values():
        assert {(u.text, len(read_audio(u.audio, 8000))) for u in rows} == {("你好世界", 8000)}


def modification_times(folder):
    return {path: path.stat().st_mtime_ns for path in (folder, *folder.rglob("*"))}


def test_aishells_speakers_are_unpacked_once_and_its_folder_is_only_read(aishell, tmp_path):
    for path in (aishell, *aishell.rglob("*")):
        path.chmod(0o555)
    before = modification_times(aishell)  # root ignores the modes
    assert_all_of_aishell(read_corpus("aishell", aishell, None, tmp_path / "cache"))
    cached = modification_times(tmp_path / "cache")
    assert_all_of_aishell(read_corpus("aishell", aishell, None, tmp_path / "cache"))
    assert modification_times(aishell) == before
    assert modification_times(tmp_path / "cache") == cached


def test_only_the_speakers_that_lack_recordings_are_unpacked(aishell, tmp_path, monkeypatch):
    for speaker in ("S0002", "S0003"):
        with tarfile.open(aishell / f"wav/{speaker}.tar.gz") as tar:
            tar.extractall(aishell / "wav", [member for member in tar if member.isfile()])
    (aishell / "wav/train/S0003/BAC009S0003W0001.wav").unlink()
    monkeypatch.chdir(tmp_path)
    assert_all_of_aishell(read_corpus("aishell", Path("data_aishell"), None, Path("cache")))
    unpacked = {path.parent.name for path in (tmp_path / "cache").rglob("*.wav")}
    assert unpacked == {"S0003", "S0724", "S0764"}


@pytest.mark.parametrize("damage", ["cut short", "wrong CRC"])
def test_a_damaged_speaker_archive_is_named_and_can_be_replaced(aishell, tmp_path, damage):
    path = aishell / "wav/S0003.tar.gz"
    whole = path.read_bytes()
    path.write_bytes(whole[:20000] if damage == "cut short" else whole[:-8] + b"oops" + whole[-4:])
    with pytest.raises(InputError, match=r"S0003\.tar\.gz is not a sound tar archive"):
        read_corpus("aishell", aishell, None, tmp_path / "cache")
    path.write_bytes(whole)
    assert_all_of_aishell(read_corpus("aishell", aishell, None, tmp_path / "cache"))


def test_a_cache_that_cannot_be_written_is_named(aishell, tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(RunError, match=r"point data\.cache at another folder"):
        read_corpus("aishell", aishell, None, tmp_path / "cache")


def test_the_archive_itself_serves_as_the_corpus(tmp_path):
    (tmp_path / "data_aishell.tgz").write_bytes(aishell_archive())
    assert_all_of_aishell(read_corpus("aishell", tmp_path / "data_aishell.tgz", None, tmp_path))


def publish(monkeypatch, name, server, **changes):
    """Make `server` the host of a corpus's archives. Their checksums stay unless changed."""
    archives = tuple(
        dataclasses.replace(archive, url=f"{server.address}/{archive.name}", **changes)
        for archive in CORPORA[name].archives
    )
    monkeypatch.setitem(CORPORA, name, dataclasses.replace(CORPORA[name], archives=archives))


@pytest.mark.parametrize(
    ("name", "checksum"),
    [("aishell", "2f494334"), ("ljspeech", "be1a3045"), ("librispeech", "76f87d09")],
)
def test_a_download_with_another_checksum_is_refused(server, tmp_path, monkeypatch, name, checksum):
    publish(monkeypatch, name, server)
    with pytest.raises(InputError, match=f"instead of {checksum}.*Run again"):
        read_corpus(name, None, None, tmp_path)
    assert not any(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file())


@pytest.mark.parametrize("algorithm", ["md5", "sha256"])
def test_a_refused_download_is_fetched_anew(server, tmp_path, monkeypatch, algorithm):
    whole = aishell_archive()
    digest = hashlib.new(algorithm, whole).hexdigest()
    publish(monkeypatch, "aishell", server, checksum=Checksum(algorithm, digest))
    with pytest.raises(InputError, match="damaged or has been changed"):
        read_corpus("aishell", None, None, tmp_path)
    server.body, server.breaks = whole, 2
    assert_all_of_aishell(read_corpus("aishell", None, None, tmp_path))
    assert server.starts == [0, 0, 5000]


def test_a_repacked_mirror_is_used_with_a_warning(server, tmp_path, caplog):
    server.body = aishell_archive()
    assert_all_of_aishell(read_corpus("aishell", None, server.url, tmp_path))
    assert "the published archive has 2f494334" in caplog.text
    assert f"delete {tmp_path}/corpora/aishell and" in caplog.text


def test_a_mirror_must_have_the_checksum_that_its_url_states(server, tmp_path):
    for ending, problem in (("#sha256=12", "not a checksum"), ("#md5=" + "0" * 32, "instead of 0")):
        with pytest.raises(InputError, match=problem):
            read_corpus("fsdd", None, server.url + ending, tmp_path)
    url = f"{server.url}#sha256={hashlib.sha256(server.body).hexdigest()}"
    assert len(read_corpus("fsdd", None, url, tmp_path)["train"]) == 1


def write_sphere(path, samples, byte_order):
    """NIST SPHERE, written from the format's description and not by the library that reads it."""
    header = (
        f"NIST_1A\n   1024\nsample_count -i {len(samples)}\nsample_n_bytes -i 2\n"
        f"channel_count -i 1\nsample_byte_format -s2 {'01' if byte_order == '<' else '10'}\n"
        "sample_rate -i 16000\nsample_coding -s3 pcm\nend_head\n"
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(header.encode().ljust(1024) + samples.astype(f"{byte_order}i2").tobytes())


@pytest.mark.parametrize("byte_order", ["<", ">"])
def test_an4_is_read_from_sphere_files(tmp_path, byte_order):
    samples = np.random.default_rng(0).integers(-9000, 9000, 1600)
    (tmp_path / "an4/etc").mkdir(parents=True)
    for split, file, line in (
        ("train", "an4_clstk/fash/an251-fash-b", "<s> YES </s> (an251-fash-b)"),
        ("test", "an4test_clstk/fcaw/an406-fcaw-b", "YES (an406-fcaw-b)"),
    ):
        write_sphere(tmp_path / f"an4/wav/{file}.sph", samples, byte_order)
        (tmp_path / f"an4/etc/an4_{split}.fileids").write_text(f"{file}\n")
        (tmp_path / f"an4/etc/an4_{split}.transcription").write_text(f"{line}\n")
    splits = read_corpus("an4", tmp_path, None, tmp_path)
    for [utterance] in (splits["train"], splits["test"]):
        assert utterance.text == "yes"
        np.testing.assert_array_equal(read_audio(utterance.audio, 16000), samples / 32768)


ASTERISK_LIST = """; Core Asterisk Sounds in English

agent: Agent logged off.
beep: [this is a simple beep tone]
digits/h-40: fourtieth
join: <beep ascending>
leave-in: To leave the conference right now...
leave-out: ...to leave the conference just now.
letters/a: a
modem: Dial 500 with a 28.8 kilobit modem.
never-recorded: Nobody has ever said these words.
next:  Press 6 to play  the next message, or 7
pbx: Thank you for trying out the PBX.
silence/1: (1 second of silence)
star: press * to toggle pause
waiting: I have a caller waiting, who is: nobody
"""


def test_asterisks_prompts_are_those_whose_words_are_sure(tmp_path):
    listing = tmp_path / "usr/share" / CORPORA["asterisk_en"].landmark
    listing.parent.mkdir(parents=True)
    listing.write_bytes(gzip.compress(ASTERISK_LIST.encode()))
    with pytest.raises(InputError, match="Unpack asterisk-core-sounds-en-g722"):
        read_corpus("asterisk_en", tmp_path, None, tmp_path)
    for name in {line.split(":")[0] for line in ASTERISK_LIST.splitlines()[2:]} - {
        "never-recorded"
    }:
        path = tmp_path / f"usr/share/asterisk/sounds/en_US_f_Allison/{name}.g722"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(np.random.default_rng(0).bytes(8000))  # one second at 64 kbit/s
    splits = read_corpus("asterisk_en", tmp_path, None, tmp_path)
    assert {name: [u.text for u in rows] for name, rows in splits.items()} == {
        "train": [
            "Agent logged off.",
            "fortieth",
            "To leave the conference right now",
            "to leave the conference just now.",
        ],
        "dev": ["Press six to play the next message, or seven"],
        "test": ["I have a caller waiting, who is: nobody"],
    }
    assert len(read_audio(splits["dev"][0].audio, 16000)) == 16000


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
