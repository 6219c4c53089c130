"""`data pack`, and reading what it or another tool has packed."""

import gzip
import io
import json
import os
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
import soundfile

from paddlespeech_ckpt.audio.io import read_audio, wav_bytes
from paddlespeech_ckpt.data.batching.mixture import Mixture
from paddlespeech_ckpt.data.probe import read_screened
from paddlespeech_ckpt.data.screening import Split
from paddlespeech_ckpt.data.shards import index
from paddlespeech_ckpt.data.shards.reading import fetch
from paddlespeech_ckpt.errors import DamageError, InputError, ReadError
from paddlespeech_ckpt.fault_points import Point
from paddlespeech_ckpt.storage import Location
from tests.support import runs, shards
from tests.support.faults import KILL, At
from tests.support.processes import ROOT, cli
from tests.support.s3 import SECRET, serve_s3

SPEECH = read_audio(runs.SAMPLE / "audio/dev_000.ogg", 16000)
WAV = wav_bytes(SPEECH, 16000)


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    return shards.pack_sample(tmp_path_factory.mktemp("packed"), 24)


@pytest.fixture
def copy(packed, tmp_path):
    return shutil.copytree(packed, tmp_path / "copy")


@pytest.fixture(scope="module")
def s3():
    with serve_s3() as server:
        yield server


def described(utterances):
    return [(u.id, u.text, u.speaker, read_screened(u, 16000).tobytes()) for u in utterances]


def test_shards_hold_what_the_listing_does_wherever_they_move(copy):
    expected = [
        (row["id"], row["text"], row["speaker"], read_audio(row["audio"], 16000).tobytes())
        for row in runs.sample_rows("train", 24)
    ]
    found = described(shards.read(copy))
    assert found != expected, "they are shuffled"
    assert sorted(found) == expected
    names = [f"shard-00000{n}.tar" for n in range(3)]
    assert sorted(path.name for path in copy.iterdir()) == [*names, "shards.index"]
    with tarfile.open(copy / names[0]) as tar:
        members = tar.getnames()[:3]
        assert members == [f"shard-000000-000000.{kind}" for kind in ("ogg", "json", "txt")]
        assert tar.extractfile(members[2]).read().decode() == found[0][1]


def test_wav_files_segments_and_channels_become_flac_without_loss(tmp_path):
    soundfile.write(tmp_path / "call.wav", np.stack([SPEECH, SPEECH[::-1] / 3], 1), 8000)
    ways = [{}, {"channel": 1}, {"start": 0.25, "duration": 0.5, "phones": ["a"], "language": "en"}]
    rows = [{"id": str(n), "audio": "call.wav", "text": "a"} | way for n, way in enumerate(ways)]
    out = shards.pack(runs.write_jsonl(tmp_path / "m.jsonl", rows), tmp_path / "out")
    utterances = sorted(shards.read(out), key=lambda u: u.id)
    for u, way in zip(utterances, ways, strict=True):
        times = way.get("start"), way.get("duration")
        expected = read_audio(tmp_path / "call.wav", 8000, *times, way.get("channel"))
        np.testing.assert_array_equal(read_screened(u, 8000), expected)
        assert u.packed.suffix == ".flac"
    assert (utterances[2].extra, utterances[2].language) == ({"phones": ["a"]}, "en")


def test_a_killed_pack_goes_on_and_workers_write_the_same(packed, tmp_path):
    line = ["data", "pack", packed.parent / "train-24.jsonl", "--shard-size=10", "--out", tmp_path]
    kill = At(Point.RENAME_FILE, KILL, file="shard-000001.tar")
    cli(*line, "--set=data.workers=1", faults=[kill]).expect(-9)
    with pytest.raises(InputError, match="only partly packed"):
        shards.read(tmp_path)
    first = (tmp_path / "shard-000000.tar").stat().st_ino
    cli(*line, "--set=data.workers=2").expect(0)
    assert (tmp_path / "shard-000000.tar").stat().st_ino == first
    assert runs.contents(tmp_path) == runs.contents(packed)


def test_packing_replaces_nothing(packed, copy, tmp_path, caplog):
    shards.pack(packed.parent / "train-24.jsonl", copy, "--shard-size=10")
    assert "packed already" in caplog.text
    with pytest.raises(InputError, match="describes other data"):
        shards.pack_sample(tmp_path, 5, out=copy)
    (copy / "shards.index").unlink()
    with pytest.raises(InputError, match=r"shard-000000\.tar would be replaced"):
        shards.pack_sample(tmp_path, 5, out=copy)


HARMS = {
    "deleted": lambda utterance: utterance.packed.shard.remove(),
    "cut short": lambda utterance: os.truncate(utterance.audio, 999),
    "a flipped bit": shards.damage,
}


@pytest.mark.parametrize("harm", HARMS)
def test_packing_again_mends_a_shard(packed, copy, harm, caplog):
    HARMS[harm](shards.read(copy)[12])
    sound = (copy / "shard-000000.tar").stat().st_ino
    shards.pack(packed.parent / "train-24.jsonl", copy, "--shard-size=10")
    assert "shard-000001.tar was damaged or gone" in caplog.text
    assert runs.contents(copy) == runs.contents(packed)
    assert (copy / "shard-000000.tar").stat().st_ino == sound


def test_indexing_again_names_a_damaged_shard_of_another_tool(s3):
    bucket = Location(s3.new_bucket())
    tar = io.BytesIO()
    with tarfile.open(fileobj=tar, mode="w") as file:
        file.add(runs.SAMPLE / "audio/dev_000.ogg", "a.ogg")
    (bucket / "s.tar").write(tar.getvalue())
    shards.pack(bucket.url, bucket.url)
    (bucket / "s.tar").write(tar.getvalue().replace(b"OggS", b"Oggs"))
    with pytest.raises(InputError, match=r"s\.tar: the audio does not match the checksums"):
        shards.pack(bucket.url, bucket.url)


def test_an_unfinished_index_does_not_let_packing_replace_the_shards(tmp_path):
    own = shards.write_tar(tmp_path / "own/shard-000000.tar", [("a.wav", b"noise")])
    with pytest.raises(InputError, match="cannot be used"):
        shards.pack(own.parent, own.parent)
    with pytest.raises(InputError, match="would be replaced"):
        shards.pack_sample(tmp_path, 5, out=own.parent)


def test_unusable_rows_are_listed_and_bounded(tmp_path):
    rows = runs.sample_rows("train", 3)
    rows += [rows[0], {"id": "gone", "audio": "gone.wav", "text": "a"}]
    listing, out = runs.write_jsonl(tmp_path / "m.jsonl", rows), tmp_path / "out"
    with pytest.raises(InputError, match=r"2 of 5 utterances cannot be used.*data\.max_dropped"):
        shards.pack(listing, out)
    assert [row["line"] for row in runs.read_jsonl(out / "dropped.jsonl")] == [4, 5]
    assert len(shards.read(shards.pack(listing, out, "--set=data.max_dropped=0.5"))) == 3


def flac_bytes():
    soundfile.write(file := io.BytesIO(), SPEECH, 16000, format="FLAC")
    return file.getvalue()


@pytest.mark.parametrize("source", ["", "*.tar", "s-{00..01}.tar", "data.list"])
def test_webdataset_and_wenet_shards_are_indexed_where_they_lie(tmp_path, source):
    folder = tmp_path / "tars"
    # The times in a sample's JSON tell where it was cut from.
    notes = json.dumps({"transcript": "one", "speaker_id": 7, "start": 60, "end": 61}).encode()
    webdataset = [("./a/x.audio.flac", flac_bytes()), ("./a/x.meta.json", notes)]
    wenet = [("u.1.txt", "二".encode()), ("u.1.wav", WAV), ("u.2.txt", b"3\n"), ("u.2.wav", WAV)]
    shards.write_tar(folder / "s-00.tar", webdataset)
    shards.write_tar(folder / "s-01.tar", wenet)
    (folder / "data.list").write_text(f"s-00.tar\n{folder}/s-01.tar\n")
    before = runs.contents(folder)

    indexed = described(shards.read(shards.pack(folder / source, tmp_path / "out")))

    expected = [("a/x", "one", "7"), ("u.1", "二", None), ("u.2", "3", None)]
    assert [row[:3] for row in indexed] == expected
    for row in indexed:
        np.testing.assert_allclose(np.frombuffer(row[3], np.float32), SPEECH, atol=1e-4)
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["shards.index"]
    assert described(shards.read(folder / source, cache=tmp_path / "cache")) == indexed
    assert runs.contents(folder) == before


def write_nemo_set(folder):
    """As NeMo's convert_to_tarred_audio_dataset.py writes it, with --force_codec flac."""
    rows = [
        {"audio_filepath": f"_data_{text}.wav", "duration": 60, "text": text, "shard_id": number}
        for number, text in enumerate(["one", "two"])
    ]
    for number, row in enumerate(rows):
        members = [(f"_data_{row['text']}.flac", flac_bytes()), (f"_unlisted{number}.wav", WAV)]
        shards.write_tar(folder / f"audio_{number}.tar", members)
    (folder / "metadata.yaml").write_text("version: 0\n")
    (folder / "sharded_manifests").mkdir()
    runs.write_jsonl(folder / "sharded_manifests/manifest_1.json", rows[1:])
    runs.write_jsonl(folder / "tarred_audio_manifest.json", rows)
    return rows


@pytest.mark.parametrize(
    ("source", "texts"),
    [
        ("", ["one", "two"]),
        ("tarred_audio_manifest.json", ["one", "two"]),
        ("audio_{0..1}.tar", ["one", "two"]),
        ("sharded_manifests/manifest_1.json", ["two"]),
    ],
)
def test_a_tarred_set_of_nemo_is_read(tmp_path, source, texts):
    write_nemo_set(tmp_path / "set")
    found = shards.read(tmp_path / "set" / source, cache=tmp_path / "cache")
    assert [(u.id, u.text) for u in found] == [(f"_data_{text}", text) for text in texts]
    np.testing.assert_allclose(read_screened(found[0], 16000), SPEECH, atol=1e-4)


def test_an_edited_manifest_is_read_anew_and_its_parts_of_files_are_dropped(tmp_path):
    folder = tmp_path / "set"
    rows = write_nemo_set(folder)
    settings = {"cache": tmp_path / "cache", "max_dropped": 1}
    shards.read(folder, **settings)
    others = [{"offset": 0.5}, {"duration": 0.1}, {"audio_filepath": "gone.wav"}]
    edited = [rows[0] | {"text": "uno"}, *(rows[1] | other for other in others)]
    runs.write_jsonl(folder / "tarred_audio_manifest.json", edited)
    assert [u.text for u in shards.read(folder, **settings)] == ["uno"]
    (dropped,) = (tmp_path / "cache").rglob("dropped.jsonl")
    reasons = [row["reason"].split(":")[0] for row in runs.read_jsonl(dropped)]
    assert reasons == ["part of a file", "part of a file", "missing audio"]


@pytest.mark.parametrize("number", ["", ".000000"])
@pytest.mark.parametrize("source", ["", "cuts{}.jsonl.gz", "recording{}.tar"])
def test_lhotses_shar_is_read(tmp_path, source, number):
    folder = tmp_path / "shar"
    recording = json.dumps({"id": "talk", "sources": [{"type": "shar"}]}).encode()
    members = [("c.1.flac", flac_bytes()), ("c.1.json", recording)]
    shards.write_tar(folder / f"recording{number}.tar", members)
    shards.write_tar(folder / f"features{number}.tar", [("c.1.llc", b"1"), ("c.1.json", b"{}")])
    parts = [{"start": 1, "text": "two"}, {"start": 0, "text": "one"}]
    cut = {"id": "c.1", "supervisions": [part | {"speaker": "ann"} for part in parts]}
    (folder / f"cuts{number}.jsonl.gz").write_bytes(gzip.compress(json.dumps(cut).encode()))
    found = shards.read(folder / source.format(number), cache=tmp_path / "cache")
    assert [(u.id, u.text, u.speaker) for u in found] == [("c.1", "one two", "ann")]


@pytest.mark.parametrize("source", ["", "tarred_audio_manifest.json"])
@pytest.mark.parametrize(("names_shards", "gone"), [(True, "audio_1.tar"), (False, "audio_0.tar")])
def test_a_missing_tar_of_nemo_is_named(tmp_path, source, names_shards, gone):
    folder = tmp_path / "set"
    rows = write_nemo_set(folder)
    if not names_shards:
        for row in rows:
            del row["shard_id"]
        runs.write_jsonl(folder / "tarred_audio_manifest.json", rows)
    (folder / gone).unlink()
    with pytest.raises(InputError, match=f"lacks {gone}"):
        shards.read(folder / source, cache=tmp_path / "cache")
    with pytest.raises(InputError, match=f"lacks {gone}"):
        shards.pack(folder / source, tmp_path / "out")
    assert len(shards.read(folder / "audio_*.tar", cache=tmp_path / "cache")) == 1


def test_a_missing_tar_of_shar_is_named(tmp_path):
    folder = tmp_path / "shar"
    shards.write_tar(folder / "recording.000000.tar", [("c0.flac", flac_bytes())])
    for number in range(2):
        cut = {"id": f"c{number}", "supervisions": [{"start": 0, "text": "one"}]}
        runs.write_jsonl(folder / f"cuts.00000{number}.jsonl", [cut])
    with pytest.raises(InputError, match=r"lacks recording\.000001\.tar"):
        shards.read(folder, cache=tmp_path / "cache")
    assert len(shards.read(folder / "recording.*.tar", cache=tmp_path / "cache")) == 1


def test_data_and_label_files_are_audio_and_text(tmp_path):
    tar = shards.write_tar(tmp_path / "s.tar", [("a.wav.data", WAV), ("a.wav.label", b"one")])
    (found,) = shards.read(tar, cache=tmp_path / "cache")
    assert found.text == "one"
    np.testing.assert_allclose(read_screened(found, 16000), SPEECH, atol=1e-4)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ([("a.pcm", WAV), ("a.txt", b"one")], "has audio. Its files have the suffixes .pcm, .txt"),
        ([("a.wav", WAV), ("a.wrd", b"one")], "has a text. Its files have the suffixes .wav, .wrd"),
    ],
)
def test_an_unknown_layout_gets_one_message(tmp_path, members, message):
    tar = shards.write_tar(tmp_path / "s.tar", members)
    with pytest.raises(InputError, match=f"{message}. Expected are .*KEY.flac.* .txt"):
        shards.read(tar, cache=tmp_path / "cache")[0].reject_for_empty_text()


def test_a_folder_of_audio_with_an_archive_in_it_is_still_a_folder_of_audio(tmp_path):
    shards.write_tar(tmp_path / "backup.tar", [("b.wav", WAV)])
    (tmp_path / "a.wav").write_bytes(WAV)
    (tmp_path / "a.txt").write_text("one")
    assert [(u.text, u.packed) for u in shards.read(tmp_path)] == [("one", None)]


def test_faults_in_existing_shards_are_named(tmp_path):
    members = [
        ("a.wav", WAV),
        ("b.wav", b"noise"),
        ("c.json", b"{"),
        ("d.txt", b""),
        ("e.wav", WAV),
    ]
    tar = shards.write_tar(tmp_path / "s.tar", [*members, ("f.wav", WAV)])
    tar.write_bytes(tar.read_bytes()[: -len(WAV) // 2])
    shards.pack(tmp_path, tmp_path, "--set=data.max_dropped=1")
    assert [u.id for u in shards.read(tmp_path)] == ["a", "e"]
    reasons = [row["reason"].split(":")[0] for row in runs.read_jsonl(tmp_path / "dropped.jsonl")]
    assert reasons == ["unreadable audio", "unreadable text", "missing audio", "damaged shard"]
    with pytest.raises(InputError, match="is compressed"):
        shards.pack(shards.write_tar(tmp_path / "z/s.tar.gz", members, "w:gz"), tmp_path / "z")


def test_no_flipped_bit_in_an_index_changes_an_utterance(copy):
    def listed():
        return [(u.to_json(), u.packed, u.digest) for u in shards.read(copy)]

    expected, sound, refused = listed(), (copy / "shards.index").read_bytes(), 0
    for at in range(0, len(sound), 7):
        (copy / "shards.index").write_bytes(sound)
        runs.flip_bit(copy / "shards.index", at)
        try:
            assert listed() == expected
        except DamageError:
            refused += 1
    assert refused > 0.9 * len(sound) / 7


def test_the_sample_of_a_large_index_has_every_character_and_speaker(tmp_path, monkeypatch):
    (tmp_path / "a.wav").write_bytes(wav_bytes(SPEECH[4000:4400], 16000))
    rows = [{"id": str(n), "audio": "a.wav", "text": "a", "speaker": "x"} for n in range(300)]
    for n in range(5):
        rows[n]["text"], rows[n + 5]["speaker"] = "bcdef"[n], str(n)
    out = shards.pack(runs.write_jsonl(tmp_path / "m.jsonl", rows), tmp_path / "out")
    monkeypatch.setattr(index, "SAMPLE_SIZE", 64)
    opened = index.ShardIndex(out / "shards.index", Location(str(out)))
    sample = [opened[number] for number in opened.sample]
    assert len(sample) <= 74
    assert {u.text for u in sample} == set("abcdef")
    assert {u.speaker for u in sample} == set("x01234")

    # The tables keep a speaker and a character whose one sampled utterance is not trained on.
    train = Split("train", [u for u in sample if (u.text, u.speaker) == ("a", "x")], index=opened)
    examples = Mixture(train, 30, lambda utterance: None).examples()
    assert {u.text for u in examples} | {u.speaker for u in examples} == set("abcdefx01234")


def test_damage_is_told_from_a_read_error(copy):
    utterances = shards.read(copy)
    shards.damage(utterances[3])
    with (copy / "shard-000002.tar").open("r+b") as file:
        file.truncate(utterances[22].packed.end - 1)
    contents = fetch(utterances, timeout=0)
    assert [n for n, content in enumerate(contents) if not content] == [3, 22, 23]
    (copy / "shard-000001.tar").unlink()
    with pytest.raises(ReadError, match=r"shard-000001\.tar: No such file"):
        fetch(utterances, timeout=0.1)


def test_shards_in_a_store_are_read_with_one_request_each(packed, s3, tmp_path):
    url = shards.pack_sample(tmp_path, 24, out=f"{s3.new_bucket()}/shards")
    utterances = shards.read(Location(url), cache=tmp_path / "cache")
    s3.requests.clear()
    assert fetch(utterances[::-1], timeout=0) == fetch(shards.read(packed)[::-1], timeout=0)
    assert len(s3.requests) == 3
    last = utterances[-1].packed
    last.shard.write(last.shard.read(0, last.offset - 1))
    assert fetch(utterances[-1:], timeout=0) == [None]
    s3.before_request = lambda method, path: 403
    with pytest.raises(InputError, match="credentials") as refusal:
        shards.read(Location(url.replace("://", f"://key:{SECRET}@")))
    s3.before_request = None
    assert SECRET not in str(refusal.value)


@pytest.mark.parametrize("name", ["metadata.jsonl", ""])
def test_a_listing_in_a_store_is_copied_with_its_audio_once(s3, tmp_path, name):
    folder = Location(s3.new_bucket()) / "corpus"
    (folder / "metadata.jsonl").write(b'{"audio": "wavs/a.wav", "text": "one"}\n')
    (folder / "wavs/a.wav").write(WAV)
    for _ in range(2):
        s3.requests.clear()
        (utterance,) = shards.read(folder / name, cache=tmp_path)
    assert (utterance.text, Path(utterance.audio).read_bytes()) == ("one", WAV)
    assert not any(path.endswith("a.wav") for _, path in s3.requests)
    with pytest.raises(InputError, match=r"corpus/other\.jsonl: No such file"):
        shards.read(folder / "other.jsonl", cache=tmp_path)


def test_a_file_that_is_deleted_from_a_store_leaves_its_copy_too(s3, tmp_path):
    folder = Location(s3.new_bucket()) / "corpus"
    for name in "ab":
        (folder / f"{name}.wav").write(WAV)
        (folder / f"{name}.txt").write(name.encode())
    assert [u.text for u in shards.read(folder, cache=tmp_path)] == ["a", "b"]
    (folder / "a.wav").remove()
    (folder / "a.txt").remove()
    assert [u.text for u in shards.read(folder, cache=tmp_path)] == ["b"]


def test_shards_without_an_index_are_read_with_the_credentials_of_their_url(s3, tmp_path):
    bucket = s3.new_bucket()
    tar = shards.write_tar(tmp_path / "s.tar", [("a.wav", WAV), ("a.txt", b"one")])
    (Location(bucket) / "wds/s.tar").upload(tar)
    source = Location(f"{bucket}/wds".replace("://", f"://key:{SECRET}@"))
    (utterance,) = shards.read(source, cache=tmp_path / "cache")
    assert SECRET in utterance.packed.shard.url
    assert fetch([utterance], timeout=0) == [WAV]
    assert not any(SECRET.encode() in data for data in runs.contents(tmp_path / "cache").values())


def test_the_first_format_of_the_index_opens():
    utterances = shards.read(ROOT / "tests/formats/v1_shards")
    found = [(u.id, u.text, u.speaker, len(read_screened(u, 8000))) for u in utterances]
    assert sorted(found) == [("a", "one", "x", 400), ("b", "二", "y", 200)]
