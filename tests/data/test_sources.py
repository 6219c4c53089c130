"""Every format, however untidy, gives what the clean manifest gives."""

import contextlib
import json
import shutil
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddlespeech_ckpt.data.screening import screen
from paddlespeech_ckpt.data.sources import read_source
from paddlespeech_ckpt.data.sources.rules import Rules
from paddlespeech_ckpt.errors import InputError
from tests.support.runs import SAMPLE

ROWS = [
    {"id": "a1", "audio": "wavs/a1.wav", "text": 'he said "café", twice', "speaker": "ann"},
    {"id": "é 中", "audio": "wavs/é 中.wav", "text": "你好 42", "speaker": "7"},
]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "my 数据/wavs").mkdir(parents=True)
    for number, row in enumerate(ROWS):
        shutil.copy(SAMPLE / f"audio/dev_00{number}.ogg", tmp_path / "my 数据" / row["audio"])
    return tmp_path / "my 数据"


@pytest.fixture
def read(folder, tmp_path):
    def read(content, name="listing.txt", fields=("id", "text", "speaker"), encoding=None):
        if content is not None:
            (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        split = screen("test", read_source(folder / name, Rules(encoding)), tmp_path / "cache", 1)
        assert not split.dropped
        return [
            (u.digest, u.duration, *(getattr(u, field) for field in fields))
            for u in split.utterances
        ]

    return read


def lines(make):
    return "".join(json.dumps(make(row), ensure_ascii=False) + "\n" for row in ROWS)


JSONL = lines(dict)
CSV = """\
id,audio,text,speaker
a1,wavs/a1.wav,"he said ""café"", twice",ann
é 中,wavs/é 中.wav,你好 42,7
"""
TSV = "id\taudio\ttext\tspeaker\n" + "".join("\t".join(row.values()) + "\n" for row in ROWS)


def formatted(row):
    return {
        "utt": row["id"],
        "utt2spk": row["speaker"],
        "input": [
            {"name": "input1", "shape": [9.9, 80], "feat": row["audio"], "filetype": "sound"}
        ],
        "output": [{"name": "target1", "shape": [3, 9], "text": row["text"], "tokenid": "1 2 3"}],
    }


SAME = {
    "PaddleSpeech raw": lines(
        lambda r: {
            "utt": r["id"],
            "utt2spk": r["speaker"],
            "feat": r["audio"],
            "feat_shape": [9.9],
            "text": r["text"],
        }
    ),
    "PaddleSpeech formatted": lines(formatted),
    "WeNet": lines(
        lambda r: {"key": r["id"], "wav": r["audio"], "txt": r["text"], "spk": r["speaker"]}
    ),
    "CSV": CSV,
    "TSV with bare quotes": TSV,
    "semicolons": TSV.replace("\t", ";"),
    "header case and spaces": CSV.replace(
        "id,audio,text,speaker", " ID , Audio File,TEXT ,Speaker-ID"
    ),
    "spaces around values": TSV.replace("\t", " ; "),
    "spaces before quotes": CSV.replace(',"he', ', "he'),
    "a title": f"My recordings, 2024\n,,,\n{CSV},,,\n",
    "Excel's sep line": "sep=;\n" + TSV.replace("\t", ";"),
    "trailing separators": CSV.replace("\n", ",\n"),
    "a line break in a cell": CSV.replace(", twice", ",\ntwice"),
    "two joined files": CSV.replace("\né", "\nid,audio,text,speaker\né"),
    "numbers for names": JSONL.replace('"7"', "7"),
    "a wrong duration": lines(lambda r: r | {"duration": "0,25"}),
    "full-width forms": JSONL.replace("42", "４２").replace("he said", "ｈｅ\u3000said"),
    **{
        f"{name}, {kind}": change(text)
        for kind, text in (("JSON Lines", JSONL), ("CSV", CSV))
        for name, change in {
            "a BOM": lambda text: text.encode("utf-8-sig"),
            "UTF-16": lambda text: text.encode("utf-16"),
            "UTF-16 without a BOM": lambda text: text.encode("utf-16-le"),
            "CRLF": lambda text: text.replace("\n", "\r\n"),
            "CR": lambda text: text.replace("\n", "\r"),
            "blank lines": lambda text: "\n" + text.replace("\n", "\n \n").rstrip(),
            "decomposed accents": lambda text: unicodedata.normalize("NFD", text),
            "Windows separators": lambda text: text.replace(
                "wavs/", "wavs\\" * 1 + "\\" * text.startswith("{")
            ),
        }.items()
    },
}


def test_the_clean_manifest(read):
    assert [row[2:] for row in read(JSONL)] == [(r["id"], r["text"], r["speaker"]) for r in ROWS]


@pytest.mark.parametrize("form", SAME)
def test_it_reads_like_the_clean_manifest(read, form):
    assert read(SAME[form]) == read(JSONL)


@pytest.mark.parametrize(
    "content",
    [
        lines(lambda r: {"audio_filepath": r["audio"], "duration": 9, "text": r["text"]}),
        "audio,text\n" + "".join(f"{r['audio']},{r['text']}\n" for r in ROWS),
    ],
    ids=["NeMo", "bare commas in the last column"],
)
def test_a_missing_id_is_the_path_as_written(read, content):
    assert read(content, fields=["text"]) == read(JSONL, fields=["text"])
    assert [row[2] for row in read(content)] == [row["audio"] for row in ROWS]


def test_ljspeech_common_voice_and_a_folder(read, folder):
    clean = read(JSONL, fields=["text"])
    for row, suffix in zip(ROWS, (".txt", ".lab"), strict=True):
        (folder / row["audio"]).with_suffix(suffix).write_text(
            row["text"] + "\r\n", encoding="utf-16"
        )
    assert read(None, ".", ["text"]) == clean
    read("".join(f"{r['id']}|{r['text'].upper()}|{r['text']}\n" for r in ROWS), "metadata.csv")
    assert read(None, ".", ["id", "text"]) == read(JSONL, fields=["id", "text"])
    expected = read(JSONL, fields=["text", "speaker"])
    (folder / "wavs").rename(folder / "clips")
    rows = "".join(f"{r['speaker']}\t{r['id']}.wav\t{r['text']}\t2\n" for r in ROWS)
    assert (
        read(f"client_id\tpath\tsentence\tup_votes\n{rows}", fields=["text", "speaker"]) == expected
    )


def test_a_kaldi_folder_with_and_without_segments(read, folder):
    for name, field in (("wav.scp", "audio"), ("text", "text"), ("utt2spk", "speaker")):
        (folder / name).write_text("".join(f"u{n}\t{row[field]}\r\n" for n, row in enumerate(ROWS)))
    assert read(None, ".", ["text", "speaker"]) == read(JSONL, fields=["text", "speaker"])
    (folder / "segments").write_text("u0 u0 0.25 0.75\nu1 u1 0,25 0,75\n")
    fields = ["text", "start"]
    clean = read(lines(lambda row: row | {"start": 0.25, "duration": 0.5}), fields=fields)
    assert [row[1] for row in clean] == [0.5, 0.5]
    assert read(None, ".", fields) == clean
    assert (
        read(lines(lambda row: row | {"offset": "0.25", "duration": "0.5"}), fields=fields) == clean
    )
    assert (
        read(
            "audio;start;duration;text\n"
            + "".join(f"{r['audio']};0,25;0,5;{r['text']}\n" for r in ROWS),
            fields=fields,
        )
        == clean
    )


def test_a_command_in_wav_scp_is_refused_and_not_run(folder):
    (folder / "wav.scp").write_text(f"u0 wavs/a1.wav\nu1 touch '{folder}/ran' |\n")
    with pytest.raises(InputError, match=r"wav\.scp:2: .*never run"):
        read_source(folder)
    assert not (folder / "ran").exists()


def test_an_uncertain_encoding_is_said_and_settled(read):
    with pytest.raises(InputError, match=r"listing\.txt:1: .*uncertain: set data\.encoding"):
        read(JSONL.encode("gbk"))
    assert read(JSONL.encode("gbk"), encoding="gbk") == read(JSONL)


@pytest.mark.parametrize(("stored", "text"), [("utf-8", "Ã©"), ("utf-8-sig", "é"), ("utf-16", "é")])
def test_only_a_byte_order_mark_overrules_the_encoding(tmp_path, stored, text):
    (tmp_path / "a.csv").write_text("audio,text\na.wav,é", encoding=stored)
    assert read_source(tmp_path / "a.csv", Rules("cp1252"))[0].text == text


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        (
            'audio,text\na.wav,He said, "hi"\nb.wav,"Hi", she said',
            ['He said, "hi"', '"Hi", she said'],
        ),
        ('audio,text\na.sph,"one\nb.sph,two\nc.sph,three', ['"one', "two", "three"]),
        ('audio,text\na.wav,"one\nb.wav,two"', ['"one', 'two"']),
        ("a|one|one\nb|file|file\nc|two|two", ["one", "file", "two"]),
        ('Client_ID\tPath\tSentence \nann\ta.mp3\t"Hi" I said', ['"Hi" I said']),
        ('{"audio": "a.wav", "text": NaN}\n\u3000\n', [""]),
    ],
)
def test_no_text_is_misread_and_no_row_swallowed(folder, content, texts):
    (folder / "listing").write_text(content, encoding="utf-8")
    assert [utterance.text for utterance in read_source(folder / "listing")] == texts


def test_linked_folders_and_texts_without_audio_are_listed(folder, tmp_path):
    (tmp_path / "links").mkdir()
    for name, target in (("ann", folder), ("loop", tmp_path / "links")):
        (tmp_path / "links" / name).symlink_to(target)
    assert [u.id for u in read_source(tmp_path / "links")] == [f"ann/{r['audio']}" for r in ROWS]
    (folder / "wav.scp").write_text("u0 wavs/a1.wav")
    (folder / "text").write_text("u0 a\nu1 b")
    (dropped,) = screen("test", read_source(folder), tmp_path, 1).dropped
    assert "text:2: u1: missing audio" in str(dropped)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (JSONL + '{"audio": ', ":3: this is not JSON"),
        (JSONL + "[1]", ":3: write one object a line"),
        ('{"sound": "a.wav"}', ":1: no key names the audio file"),
        ('{"audio": "a.wav", "start": "soon"}', ":1: 'start' is 'soon'"),
        ('{"audio": "a.wav", "start": NaN, "duration": 1}', ":1: 'start' is nan"),
        ('{"audio": "a.wav", "start": 0.5, "end": NaN}', ":1: 'end' is nan"),
        ('{"audio": "a.wav", "start": 0.5, "duration": Infinity}', ":1: 'duration' is inf"),
        ('{"audio": "a.wav", "durations": [0.5, NaN]}', ":1: 'durations' is nan"),
        ("audio,start,end\na.wav,nan,1.5", ":2: 'start' is 'nan'"),
        ('{"audio": "a.wav", "text": ["a"]}', ":1: 'text' is"),
        ("a,hello\n", ":1: no header names an audio column"),
        ("audio,text,speaker\na.wav,one, two,ann\n", ":2: 4 columns under a header of 3"),
        ("audio,text,speaker\na.wav,one, two,\n", ":2: 4 columns"),
        ("audio,duration,text\na.wav,1,5,one\n", ":2: 4 columns"),
        ("a.wav|one|0\n", "which column is the text"),
        ('{"audio": "a\\ud83d.wav"}', ":1: the path is not valid Unicode"),
        ("", "lists no utterances"),
        ("audio,text\n", "lists no utterances"),
        pytest.param("{" + " " * 1_000_001, ":1: the line is longer than", id="long"),
        pytest.param('{"a":' * 100_000, ":1: this is not JSON", id="deep"),
    ],
)
def test_what_cannot_be_read_is_named_by_line(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@given(
    base=st.sampled_from([JSONL, CSV, TSV, SAME["PaddleSpeech formatted"], "a|b\n", ""]),
    at=st.integers(0, 200),
    junk=st.binary(max_size=20) | st.text('{}[]",:;|\t\n\\0123.-e nul', max_size=9).map(str.encode),
    name=st.sampled_from(["listing", "wav.scp"]),
)
def test_any_bytes_give_utterances_or_our_own_error(folder, tmp_path, base, at, junk, name):
    (folder / name).write_bytes(base.encode()[:at] + junk + base.encode()[at + len(junk) :])
    with contextlib.suppress(InputError):
        listing = read_source(folder / name)
        split = screen("test", listing, tmp_path / "cache", 1)
        assert len(split.utterances) + len(split.dropped) == len(listing) > 0
