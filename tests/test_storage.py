import pickle
import sys

import fsspec
import pytest

from paddlespeech_ckpt.errors import InputError
from paddlespeech_ckpt.redaction import without_credentials
from paddlespeech_ckpt.storage import Location, StoreError, is_url
from tests.support.file_servers import serve_sftp, serve_silence
from tests.support.s3 import SECRET, serve_s3


@pytest.fixture
def s3():
    with serve_s3() as server:
        yield server


@pytest.fixture(params=["s3", "disk"])
def folder(request, tmp_path):
    if request.param == "disk":
        return Location(str(tmp_path / "store"))
    return Location(request.getfixturevalue("s3").new_bucket()) / "store"


def test_files_go_there_and_back(folder, tmp_path):
    assert folder.files() == {}
    (tmp_path / "source").write_bytes(b"0123456789")
    (folder / "a/b.bin").upload(tmp_path / "source")
    (folder / "c.txt").write(b"abc")
    assert folder.files() == {"a/b.bin": 10, "c.txt": 3}

    file = pickle.loads(pickle.dumps(folder / "a/b.bin"))
    assert (file.size(), file.read(2, 5), file.read()) == (10, b"234", b"0123456789")
    with file.open() as opened:
        opened.seek(7)
        assert opened.read() == b"789"
    file.download(tmp_path / "new/copy")
    assert (tmp_path / "new/copy").read_bytes() == b"0123456789"

    file.remove()
    assert folder.files() == {"c.txt": 3}
    for call in (file.read, file.size):
        with pytest.raises(FileNotFoundError, match=r"store/a/b\.bin"):
            call()


def test_a_store_that_is_down_or_refuses_does_not_pass_for_an_empty_one(s3):
    folder = Location(s3.new_bucket().replace("://", f"://SOMEBODYSKEY:{SECRET}@")) / "store"
    (folder / "a").write(b"a")
    s3.before_request = lambda method, path: 403
    with pytest.raises(StoreError, match="Forbidden"):
        folder.files()
    s3.before_request = None
    s3.take_down()
    with pytest.raises(StoreError, match=r"^s3://bucket-\w+/store/a: Could not connect") as error:
        (folder / "a").read()
    assert SECRET not in f"{error.value} {folder} {folder!r}"
    s3.bring_back()
    assert (folder / "a").read() == b"a"


CALLS = {
    "read": lambda file, local: file.read(),
    "size": lambda file, local: file.size(),
    "files": lambda file, local: file.files(),
    "open": lambda file, local: file.open().__enter__(),
    "download": lambda file, local: file.download(local),
    "write": lambda file, local: file.write(b"a"),
    "upload": lambda file, local: file.upload(local),
    "copy": lambda file, local: file.copy_to(file / "copy"),
    "remove": lambda file, local: file.remove(),
}


@pytest.fixture
def silent(s3, monkeypatch):
    monkeypatch.setitem(fsspec.config.conf, "s3", {"config_kwargs": {"read_timeout": 0.1}})
    with serve_silence() as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", server.address)
        yield server


@pytest.mark.parametrize("call", CALLS)
def test_a_silent_store_is_asked_twice(call, silent, tmp_path):
    (tmp_path / "local").write_bytes(b"a")
    with pytest.raises(StoreError, match="Read timeout"):
        CALLS[call](Location("s3://bucket/a"), tmp_path / "local")
    assert silent.count_connections() == 2


@pytest.mark.skipif(sys.platform != "linux", reason="the timeout for sending is Linux's")
def test_a_store_that_stops_taking_data_is_given_up(silent):
    with pytest.raises(StoreError):
        Location("s3://bucket/a").write(bytes(20 << 20))  # more than the system buffers
    assert silent.count_connections() == 4  # aiohttp repeats each of the two attempts


def test_a_store_that_takes_no_option_for_listings_works(tmp_path):
    (tmp_path / "store").mkdir()
    with serve_sftp(tmp_path) as url:
        folder = Location(url) / "store"
        (folder / "ours").write(b"abc")
        assert folder.files() == {"ours": 3}
        (tmp_path / "store/theirs").write_bytes(b"12345")
        assert folder.files() == {"ours": 3, "theirs": 5}
        assert (folder / "theirs").read() == b"12345"


def test_a_store_that_remembers_listings_shows_what_others_have_written(tmp_path):
    class Remembering(fsspec.AbstractFileSystem):
        protocol = "remembering"

        def ls(self, path, detail=True, **options):
            return self.dircache.setdefault(path, fsspec.filesystem("file").ls(path, detail=True))

        def invalidate_cache(self, path=None):
            self.dircache.clear()

    fsspec.register_implementation("remembering", Remembering)
    folder = Location(f"remembering://{tmp_path}")
    assert folder.files() == {}
    (tmp_path / "theirs").write_bytes(b"12345")
    assert folder.files() == {"theirs": 5}


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("s3://KEY:12/se+cret@bucket/run", "s3://bucket/run"),
        ("at 'sftp://me:p@ss@host:22/run' it", "at 'sftp://host:22/run' it"),
        ("https://token@host/a.tar?X-Amz-Signature=abc&b=c fails", "https://host/a.tar fails"),
        ("/work/s3:/KEY:se/cret@bucket/run", "/work/s3:/bucket/run"),
        ("no file /a/https:/me:pw@host/a.wav?sig=b: gone.", "no file /a/https:/host/a.wav: gone."),
        ("http://host:9000/a@b", "http://host:9000/a@b"),
        ("abfs://container@account/run", "abfs://container@account/run"),
        ("s3://bucket/shard-??.tar", "s3://bucket/shard-??.tar"),
    ],
)
def test_credentials_are_taken_out_of_urls(text, shown):
    assert without_credentials(text) == shown


def test_urls_are_told_from_paths():
    assert [is_url(name) for name in ("s3://a/b", "gs://a", "a/s3://b", "s3:/a")] == [1, 1, 0, 0]


def test_a_missing_library_and_an_unknown_protocol_are_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, "s3fs", None)
    with pytest.raises(InputError, match=r'pip install "\.\[s3\]"'):
        Location("s3://bucket/a").read()
    with pytest.raises(InputError, match="no storage called 's4'"):
        Location("s4://bucket/a").read()


def test_a_refused_upload_says_why(s3):
    file = Location(s3.new_bucket()) / "a"
    s3.before_request = lambda method, path: 403
    with pytest.raises(StoreError, match="Forbidden"):
        file.write(bytes(20 << 20))


def test_calls_to_s3_share_one_client(s3):
    folder = Location(s3.new_bucket())
    with folder.file_system() as (first, _), (folder / "a").file_system() as (second, _):
        assert first.s3 is second.s3
