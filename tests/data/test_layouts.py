"""Listings as other speech tools write them."""

import gzip
import io
import json
import logging
import re
import shutil
import subprocess

import numpy as np
import pytest
import soundfile
import yaml
from hypothesis import given
from hypothesis import strategies as st

from paddlespeech_ckpt.audio.io import read_audio
from paddlespeech_ckpt.cli.analysis.data_check import check_source
from paddlespeech_ckpt.data.screening import screen
from paddlespeech_ckpt.data.settings import DataSettings
from paddlespeech_ckpt.data.sources import read_source
from paddlespeech_ckpt.data.sources.clip import Clip
from paddlespeech_ckpt.data.sources.commands import decoded_file
from paddlespeech_ckpt.data.sources.rules import Rules
from paddlespeech_ckpt.data.splits import read_new_source
from paddlespeech_ckpt.errors import InputError

ONE, TWO = "five eight two five", "three nine five six one"
PEOPLE = [("u0", "ann", ONE), ("u1", "bob", TWO)]
RIGHT = [(f"wavs/{name}.wav", text, speaker) for name, speaker, text in PEOPLE]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "set/wavs").mkdir(parents=True)
    for seed in range(2):
        noise = np.random.default_rng(seed).normal(size=16000) / 9
        soundfile.write(tmp_path / f"set/wavs/u{seed}.wav", noise, 8000)
    return tmp_path / "set"


@pytest.fixture
def read(folder, tmp_path):
    def read(content, fields="text speaker", name="list.txt", **rules):
        if content is not None:
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        utterances = read_source(folder / name, Rules(cache=tmp_path / "cache", **rules))
        return [
            (u.audio.removeprefix(f"{folder}/"), *(getattr(u, field) for field in fields.split()))
            for u in utterances
        ]

    return read


@pytest.fixture
def messages(caplog):
    logger = logging.getLogger("paddlespeech_ckpt")
    logger.addHandler(caplog.handler)
    with caplog.at_level(logging.INFO, logger.name):
        yield caplog
    logger.removeHandler(caplog.handler)


def table(row, header=""):
    rows = [row.format(id=name, who=speaker, text=text) for name, speaker, text in PEOPLE]
    return "\n".join([header, *rows, ""]).lstrip()


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def recording(name, **changes):
    sources = [{"type": "file", "channels": [0], "source": f"wavs/{name}.wav"}]
    return {"id": name, "sources": sources, "sampling_rate": 8000, "duration": 2.0} | changes


def supervision(name, speaker, text, **changes):
    times = {"start": 0, "duration": 2.0, "channel": 0}
    return {"id": name, "recording_id": name, "speaker": speaker, "text": text} | times | changes


def cut(name, speaker, text, **changes):
    parts = {"recording": recording(name), "supervisions": [supervision(name, speaker, text)]}
    return {"id": name, "start": 0, "duration": 2.0, "channel": 0} | parts | changes


def mixed_cut(*offsets):
    tracks = [
        {"type": "MonoCut", "cut": cut(*person), "offset": offset}
        for person, offset in zip(PEOPLE, offsets, strict=True)
    ]
    padding = {"type": "PaddingCut", "cut": {"id": "silence", "duration": 0.5}, "offset": 2.0}
    return {"id": "both", "tracks": [*tracks, padding], "type": "MixedCut"}


SPEECHBRAIN = {
    name: {"wav": f"{{data_root}}/wavs/{name}.wav", "length": 2.0, "spk_id": who, "words": text}
    for name, who, text in PEOPLE
}
LAYOUTS = {
    "Piper": table("{id}|{who}|{text}"),
    "Piper with file names": table("{id}.wav|{who}|{text}"),
    "a fence around it": "```\n" + table("{id}|{who}|{text}") + "```\n",
    "a line break in a quoted text": table('{id}|{who}|"{text}"').replace(" five", "\nfive"),
    "GPT-SoVITS": table("wavs/{id}.wav|{who}|EN|{text}"),
    "Coqui": table("wavs/{id}.wav|{text}|{who}|calm", "audio_file|text|speaker_name|emotion_name"),
    "a header with ids only": table("{id}|{text}|{who}", "id|text|speaker"),
    "SpeechBrain's CSV": table(
        "{id},2.0,$data_root/wavs/{id}.wav,{who},{text}", "ID,duration,wav,spk_id,wrd"
    ),
    "SpeechBrain's JSON": json.dumps(SPEECHBRAIN, indent=2),
    "SpeechBrain's JSON on one line": json.dumps(SPEECHBRAIN),
    "a JSON array": json.dumps(
        [{"audio": {"path": a}, "sentence": t, "speaker": s} for a, t, s in RIGHT], indent=1
    ),
    "Lhotse's cuts": jsonl(cut(*person) for person in PEOPLE),
    "Lhotse's padded and appended cuts": jsonl([mixed_cut(0, 2.5)]),
    "a row of totals": table("wavs/{id}.wav|1.5|{who}|{text}", "audio|duration|speaker|text")
    + "Total|3.0||\n",
    "units and totals under a header": table(
        "{text},wavs/{id}.wav,{who},1.5", "text,audio,speaker,duration\n,,,s"
    )
    + "TOTAL:,,,3.0\n",
    "JSON Lines with comments and commas": "// exported\n"
    + table('{{"audio": "wavs/{id}.wav", "text": "{text}", "speaker": "{who}",}}, # checked'),
    "JSON with comments and commas": "/* exported */\n"
    + json.dumps(SPEECHBRAIN, indent=2).replace("\n  }", ", /* two\nlines */ // more\n  }"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_its_audio_text_and_speaker(read, layout):
    assert read(LAYOUTS[layout]) == RIGHT
    assert read(gzip.compress(LAYOUTS[layout].encode("utf-16"))) == RIGHT


def test_known_tables_without_a_header(read):
    assert read(f"wavs/u0.wav|0|{ONE}\nwavs/u1.wav|1|{TWO}") == [
        ("wavs/u0.wav", ONE, "0"),
        ("wavs/u1.wav", TWO, "1"),
    ]
    assert read(f"u0|{ONE}|\nu1|{TWO}!|{TWO}") == [(a, text, None) for a, text, _ in RIGHT]
    assert read("LJ001-0001|in 1469 or 1470|in fourteen sixty-nine", "text")[0][1:] == (
        "in fourteen sixty-nine",
    )
    assert read(f"{ONE}\twavs/u0.wav") == [("wavs/u0.wav", ONE, None)]
    assert read("wavs/u0.wav\to n e | t w o |", "text") == [("wavs/u0.wav", "o n e | t w o |")]
    assert read('u0|"Hi," he said|"Hi," he said\nu1|"Go|"Go', "text") == [
        ("wavs/u0.wav", '"Hi," he said'),
        ("wavs/u1.wav", '"Go'),
    ]
    assert read("u0|小明|ZH|今天天气很好", "text language")[0][1:] == ("今天天气很好", "ZH")
    assert read(f"wavs/u0.wav {ONE}") == [("wavs/u0.wav", ONE, None)]


@pytest.mark.parametrize(
    "content",
    [
        "u0|yes|ann\nu1|no|bob",
        table("{id}|{text}|fˈaɪv ˈeɪt tˈuː fˈaɪv"),
        "u0|7|ann\nu1|3|bob",
        "u0|你好世界啊|ni3 hao3 shi4 jie4 a5",
        "first\twavs/u0.wav",
        table("{id}|{text}|{who}"),
        table("{id}|24335|{text}"),
        table("{id}|{text}|1.52"),
        table("{id}|{text}|EN|{who}"),
        table("{id}|{text}|{who}|angry"),
        table("{id}|0.5|1.5|{text}"),
        table("wavs/{id}.wav,{who},{text}", "clip,person,said"),
    ],
)
def test_uncertain_columns_are_refused_with_the_key_that_settles_them(read, content):
    with pytest.raises(InputError, match=r"(?s)list\.txt:1: .*data\.columns"):
        read(content)


def test_the_key_settles_them_and_the_reading_is_reported(read, messages):
    assert read("u0|yes|ann", columns={"text": 2, "speaker": 3}) == [("wavs/u0.wav", "yes", "ann")]
    assert "column 2 as text, column 3 as speaker" in messages.text
    content = table("wavs/{id}.wav,{who},{text},x", "clip,person,said,channel")
    columns = {"audio": "clip", "text": "said", "speaker": "person", "channel": None}
    assert read(content, columns=columns) == RIGHT
    assert "Not used: channel" in messages.text
    with pytest.raises(InputError, match=r"data\.columns\.text is 'sad'"):
        read(content, columns=columns | {"text": "sad"})


def proposed_columns(read, content):
    """The value of data.columns that the refusal of `content` offers."""
    with pytest.raises(InputError) as refusal:
        read(content)
    (value,) = re.findall(r"--set 'data\.columns=(.*)'", str(refusal.value))
    assert str(refusal.value).endswith(f"  columns: {value}")
    return yaml.safe_load(value)


@pytest.mark.parametrize(
    "row",
    [
        "{text}|{who}|{id}",
        "{id}|{text}|{who}",
        "{id}|{text}|{text}|{who}",
        "wavs/{id}.wav\t{who}\t{text}\tf i v e | e i g h t | t w o | f i v e |",
        "{id}\twavs/{id}.wav\t1.5\t{who}\t{text}",
        "wavs/{id}.wav\t/data/features/of/utterance/{id}.npy\t24335\t{who}\t{text}",
        'wavs/{id}.wav,"{text}",{who}',
    ],
)
def test_an_unknown_table_is_read_with_the_line_that_its_refusal_offers(read, row):
    assert read(table(row), columns=proposed_columns(read, table(row))) == RIGHT


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ("wavs/u0.wav\t24335\nwavs/u1.wav\t29350", "24335"),
        ("u0|1.52\nu1|1.5E+00\nu1|n/a", "1.52"),
        ("audio,text\nwavs/u0.wav,7", "7"),
        ('{"audio": "wavs/u0.wav", "sentence": 42}', "42"),
        ('{"key": "a", "source": "wavs/u0.wav", "target": "42"}', "42"),
    ],
)
def test_bare_numbers_are_texts_only_if_the_user_says_so(read, content, text):
    with pytest.raises(InputError, match=rf"list\.txt:\d: .* holds bare numbers, such as {text}"):
        read(content)
    assert read(content, "text", columns=proposed_columns(read, content))[0][1] == text
    assert read(content, "text", columns={"text": None})[0][1] == ""


@pytest.mark.parametrize("form", ["u0|{}", "audio,text\nwavs/u0.wav,{}"])
@pytest.mark.parametrize("name", ["my words.txt", "wavs/u0.phn", "./wavs/said"])
def test_paths_are_not_texts_but_their_files_may_be(read, folder, form, name):
    (folder / name).write_text(ONE)
    content = form.format(name)
    with pytest.raises(InputError, match=f"holds paths, such as {name}"):
        read(content)
    assert read(content, "text", columns=proposed_columns(read, content)) == [("wavs/u0.wav", ONE)]


@pytest.mark.parametrize("text", ["5 8 2 5", "and/or", "/fo/", "是/否.好", "yes/no.", "3rd"])
def test_a_text_may_have_digits_and_slashes(read, text):
    assert read(f"u0|{text}", "text") == [("wavs/u0.wav", text)]


def test_only_rows_without_audio_and_text_are_skipped_and_they_are_named(read, messages):
    content = "audio,text,votes\n,,-\ntotal,Total,1\n,one,1\nb.wav,,1\nTotal,,3"
    assert read(content, "line") == [("total", 3), ("", 4), ("b.wav", 5)]
    assert "neither audio nor text, and are skipped: 2, 6" in messages.text


def test_a_comment_inside_a_json_string_is_text_and_errors_keep_their_line(read):
    text = 'a // b /* c */ # d ",] \\'
    row = json.dumps({"audio": "a.wav", "text": text})
    assert read(f"[\n{row}, // the last\n]", "text") == [("a.wav", text)]
    with pytest.raises(InputError, match=":6: this is not JSON"):
        read(f"[\n// one\n{row}, /* two\nthree */\n{row},\nfour]")


def test_a_missing_text_column_is_one_error(read, folder):
    assert read("audio,label\nwavs/u0.wav,a", "text") == [("wavs/u0.wav", "")]  # for a vocoder
    with pytest.raises(InputError, match=r"only audio, label\. .*data\.columns\.text"):
        check_source(folder / "list.txt", None, [])
    checked = check_source(folder / "list.txt", None, ["data.columns.text=label"])
    assert [u.text for u in checked.split.utterances] == ["a"]


def test_audio_is_found_where_the_tools_keep_it(read, folder, tmp_path):
    assert read(LAYOUTS["GPT-SoVITS"], name="filelists/train.txt") == RIGHT
    (folder / "wavs").rename(folder / "wav")
    assert read(table("{id}|{text}"), "", "metadata.csv") == [("wav/u0.wav",), ("wav/u1.wav",)]
    (folder / "wav").rename(folder / "far")
    assert read(None, "", "metadata.csv", audio_dir=folder / "far")[0] == ("far/u0.wav",)


@pytest.mark.parametrize(
    "content",
    [
        "ID,duration,start,stop,wav,wrd\na,2.0,4000,12000,wavs/u0.wav,one",
        json.dumps({"a": {"wav": {"file": "wavs/u0.wav", "start": 4000, "stop": 12000}}}),
        "audio,Start (ms),End (ms)\nwavs/u0.wav,500,1500",
        "audio,begin_time,end_time\nwavs/u0.wav,0.5,1.5",
        "audio,start,stop\nwavs/u0.wav,00:00:00.500,0:01.5",
        'audio,start,end\nwavs/u0.wav,0.500s,"1,500 ms"',
        jsonl([{"audio_filepath": "wavs/u0.wav", "offset": 0.5, "duration": 1}]),
    ],
)
def test_every_way_to_give_times(read, content):
    assert read(content, "start duration") == [("wavs/u0.wav", 0.5, 1.0)]


def test_an_uncertain_unit_is_refused_and_settled(read):
    content = "audio,start,end\nwavs/u0.wav,400,1200"
    with pytest.raises(InputError, match=r"data\.time_unit"):
        read(content)
    assert read(content, "start duration", time_unit="milliseconds")[0][1:] == (0.4, 0.8)
    assert read(content, "start duration", time_unit="samples")[0][1:] == (0.05, 0.1)
    grouped = "ID;duration;start;stop;wav\na;1.5;0;12,000;wavs/u0.wav"
    with pytest.raises(InputError, match=r"data\.time_unit"):
        read(grouped)
    assert read(grouped, "duration", time_unit="samples") == [("wavs/u0.wav", 1.5)]


def test_points_between_thousands_are_not_read_as_decimals(read):
    with pytest.raises(InputError, match=r":3: end_ms is 2\.750 milliseconds, .* without it: 2750"):
        read("audio;start_ms;end_ms\na.wav;250;900\na.wav;1.520;2.750")
    with pytest.raises(InputError, match="without it: 24320"):
        read("audio;start;stop\na.wav;0;24.320", time_unit="samples")
    exact = read("audio;start_ms;end_ms\na.wav;62.500;562.500", "start duration")
    assert exact == [("a.wav", 0.0625, 0.5)]


def test_nemo_reads_only_the_duration_and_may_keep_text_in_a_file(read, folder, tmp_path):
    (folder / "one.txt").write_text(ONE)
    rows = [
        {"audio_filepath": f"wavs/u{n}.wav", "duration": seconds, "text_filepath": "one.txt"}
        for n, seconds in enumerate((0.5, 0))
    ]
    read(jsonl(rows))
    split = screen("test", read_source(folder / "list.txt"), tmp_path / "cache", 1)
    assert [(u.duration, u.text) for u in split.utterances] == [(0.5, ONE), (2.0, ONE)]


def test_channels_come_from_columns_segments_and_commands(read, folder):
    rows = [{"audio": "c.wav", "channel": channel} for channel in (0, "B", None)]
    assert [row[1:] for row in read(jsonl(rows), "id channel")] == [
        ("c.wav#0", 0),
        ("c.wav#1", 1),
        ("c.wav", None),
    ]
    with pytest.raises(InputError, match=r"data\.columns\.channel"):
        read("audio,channel\nc.wav,News")
    (folder / "segments").write_text("a r 0 1 0\nb r 0 1 1\nc s 0 1\n")
    scp = "r c.wav\ns sph2pipe -f wav -p -c 2 c.sph |\n"
    assert read(scp, "channel", "wav.scp") == [("c.wav", 0), ("c.wav", 1), ("c.sph", 1)]


@pytest.mark.parametrize(
    ("command", "file", "channel"),
    [
        ("flac -c -d -s a.flac |", "a.flac", None),
        ("flac -cds 'a b.flac' | sox -t wav - -r16000 -t wav - remix 2 |", "a b.flac", 1),
        ("sox b.wav -r 16000 -c 1 -b 16 -t wav - |", "b.wav", None),
        ("/opt/kaldi/sph2pipe -f wav -p -c 1 c.sph|", "c.sph", 0),
        ("ffmpeg -v 8 -i a.m4a -f wav -acodec pcm_s16le -ar 16000 - |", "a.m4a", None),
        ("ffmpeg -i a.mp3 -af 'pan=mono|c0=c1' -f wav pipe:1 2>/dev/null |", "a.mp3", 1),
    ],
)
def test_a_command_that_only_decodes_is_understood(command, file, channel):
    assert decoded_file(command) == Clip(file, channel)


@pytest.mark.parametrize(
    "command",
    [
        "sox a.wav -t wav - speed 0.9 |",
        "sox -v 2 a.wav -t wav - |",
        "sox -r 8000 a.wav -t wav - |",
        "sox a.wav b.wav -t wav - |",
        "flac -cds --skip=100 a.flac |",
        "sox a.wav -t wav - trim 8000s |",
        "sox a.wav -t wav - trim 1 -0.5 |",
        "sox a.wav -t wav - trim 1 2 3 |",
        "ffmpeg -sseof -1 -i a.mp3 -f wav - |",
        "ffmpeg -i a.mp3 -i b.mp3 -f wav - |",
        "ffmpeg -i a.mp3 -af atempo=2 -f wav - |",
        "cat a.wav | wav-reverberate - - |",
        "cat $HOME/a.wav |",
        "cat 'a.wav |",
        "|",
    ],
)
def test_any_other_command_is_refused(command):
    with pytest.raises(ValueError, match="never run"):
        decoded_file(command)


@pytest.mark.parametrize(
    ("command", "start", "end"),
    [
        ("sox a -t wav - trim 0.5 |", 0.5, None),
        ("sox a -t wav - rate 8k trim 0.5 1 dither |", 0.5, 1.5),
        ("sox a -t wav - trim 0:01 =1:02.5 |", 1, 62.5),
        ("sph2pipe -f wav -t 1:3 a | sox - -t wav - trim 0.5 9 |", 1.5, 3),
        ("sph2pipe -t :3 a |", 0, 3),
    ],
)
def test_a_command_may_trim(command, start, end):
    assert decoded_file(command) == Clip("a", None, start, end)


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")
@pytest.mark.parametrize(
    "options",
    [
        "-ss 0.5 -t 1 -i {}",
        "-ss 0.25 -to 1.5 -i {} -ss 500ms",
        "-ss 0.5 -i {} -to 00:01",
        "-i {} -ss 0.5 -to 1.25",
    ],
)
def test_a_trimmed_clip_has_the_samples_that_ffmpeg_writes(folder, options):
    command = f"ffmpeg -v 8 {options.format(folder / 'wavs/u0.wav')} -f f32le -"
    (folder / "wav.scp").write_text(f"u0 {command} |\n")
    written = np.frombuffer(subprocess.check_output(command.split()), np.float32)
    (whole,) = read_source(folder)
    np.testing.assert_array_equal(
        read_audio(whole.audio, 8000, whole.start, whole.duration), written
    )
    (folder / "segments").write_text("end u0 0.25 9\n")
    (end,) = read_source(folder)
    np.testing.assert_array_equal(
        read_audio(end.audio, 8000, end.start, end.duration), written[2000:]
    )


def test_audio_in_a_kaldi_archive(read, folder, tmp_path):
    wav, flac = (folder / "wavs/u0.wav").read_bytes(), io.BytesIO()
    soundfile.write(flac, *soundfile.read(folder / "wavs/u1.wav"), format="FLAC")
    flac = flac.getvalue()
    ark = b"a %bb AUDIO\2%b%bc \0BFM " % (wav, len(flac).to_bytes(2, "little"), flac)
    (folder / "wav.ark").write_bytes(ark)
    scp = f"a wav.ark:2\nb wav.ark:{len(wav) + 4}\n"
    assert [(tmp_path / a).read_bytes() for (a,) in read(scp, "", "wav.scp")] == [wav, flac]
    assert read("a gone.ark:2", "", "wav.scp") == [("gone.ark:2",)]  # Screening will drop it.
    with pytest.raises(InputError, match=r"wav\.scp:1: no recording begins at byte"):
        read(f"c wav.ark:{len(ark) - 5}", "", "wav.scp")
    (folder / "wav.ark").write_bytes(ark[:-99])
    with pytest.raises(InputError, match=r"wav\.scp:2: .*ends inside this recording"):
        read(scp, "", "wav.scp")


def test_lhotse_places_supervisions_in_their_recording(read, folder):
    call = recording("u0", sources=[{"type": "file", "channels": [0, 1], "source": "call.wav"}])
    turns = [
        supervision("a", "ann", ONE, duration=0.5),
        supervision("b", "bob", TWO, start=0.5, duration=0.75, channel=1),
    ]
    both = cut("c", "", "", start=0.25, channel=[0, 1], recording=call, supervisions=turns)
    assert read(jsonl([both]), "id start duration channel") == [
        ("call.wav", "a", 0.25, 0.5, 0),
        ("call.wav", "b", 0.75, 0.75, 1),
    ]
    (folder / "x_supervisions.jsonl").write_text(jsonl(supervision(*p) for p in PEOPLE))
    assert read(jsonl(map(recording, ("u0", "u1"))), name="x_recordings.jsonl") == RIGHT
    (folder / "x_recordings.jsonl").rename(folder / "x_recordings.jsonl.gz")
    assert read(None, name="x_supervisions.jsonl") == RIGHT
    trimmed = {"type": "command", "channels": ["0"], "source": "sox a.wav -t wav - trim 3 2"}
    trimmed = cut(*PEOPLE[0], recording=recording("u0", sources=[trimmed]))
    assert read(jsonl([trimmed]), "start duration") == [("a.wav", 3, 2)]
    with pytest.raises(InputError, match=":1: this cut plays several recordings at once"):
        read(jsonl([mixed_cut(0, 1.5)]))
    faster = recording("u0", transforms=[{"name": "Speed", "kwargs": {"factor": 1.1}}])
    with pytest.raises(InputError, match=":1: the recording has the transform Speed"):
        read(jsonl([cut(*PEOPLE[0], recording=faster)]))


TEXTS = [(audio, text) for audio, text, _ in RIGHT]


def test_fairseq_takes_its_texts_from_the_labels(read, folder):
    rows = "u0.wav\t16000\nu1.wav\t16000\n"
    assert read(f"{folder}/wavs\n{rows}", "text", "train.tsv") == [(a, "") for a, _ in TEXTS]
    with pytest.raises(InputError, match=r"fairseq, .* into \S+train\.wrd"):
        check_source(folder / "train.tsv", None, [])
    letters = [" ".join(text.replace(" ", "|")) + " |\n" for text in (ONE, TWO)]
    (folder / "train.ltr").write_text("".join(letters))
    for root in (folder / "wavs", "wavs", "/another/machine/wavs", ""):
        assert read(f"{root}\n{rows}", "text", "train.tsv") == TEXTS
    (folder / "train.wrd").write_text("\n42\n\n")
    assert [text for _, text in read(None, "text", "train.tsv")] == ["", "42"]
    (folder / "train.wrd").write_text(ONE)
    with pytest.raises(InputError, match=r"train\.wrd: it has 1 lines for 2 recordings"):
        read(None, name="train.tsv")


def test_fleurs_has_its_audio_in_the_folder_of_its_split(read, folder):
    (folder / "audio").mkdir()
    (folder / "wavs").rename(folder / "audio/dev")
    content = table('151\t{id}.wav\t"{text}.\t{text}\tf i v e | s i x |\t16000\tFEMALE')
    assert read(content, "id text speaker", "dev.tsv") == [
        ("audio/dev/u0.wav", "u0.wav", ONE, None),
        ("audio/dev/u1.wav", "u1.wav", TWO, None),
    ]
    assert read(None, "text", "dev.tsv", columns={"text": 3})[0][1] == f'"{ONE}.'
    with pytest.raises(InputError, match=r"dev\.tsv:3: 2 columns, but a row of FLEURS has 7"):
        read(content + "152\tu2.wav", name="dev.tsv")


def test_funasr_as_json_lines_and_as_two_lists(read, folder):
    rows = [
        {"key": audio[5:7], "source": audio, "source_len": 200, "target": text, "target_len": 4}
        for audio, text in TEXTS
    ]
    expected = [(row["source"], row["key"], row["target"], None) for row in rows]
    assert read(jsonl(rows), "id text duration") == expected
    for prefix, source in (("", "."), ("val_", "val_wav.scp")):
        (folder / f"{prefix}wav.scp").write_text(table("{id} wavs/{id}.wav"))
        (folder / f"{prefix}text.txt").write_text(table("{id} {text}"))
        assert read(None, "id text duration", source) == expected
        (folder / f"{prefix}text.txt").unlink()


def wenetspeech(*subsets, repeats=1, text_key="text"):
    segments = [
        {"sid": f"S{n}", "begin_time": n, "end_time": n + 0.5, text_key: "你好", "subsets": names}
        for n, names in enumerate(subsets)
    ]
    audios = [{"aid": "Y", "path": "wavs/u0.wav", "source": "youtube", "segments": segments}]
    return json.dumps({"dataset": "WenetSpeech", "audios": audios * repeats, "z": 1}, indent=4)


def test_wenetspeech_is_read_by_subset(read):
    fields = "id text start duration"
    first, second = [("wavs/u0.wav", f"S{n}", "你好", n, 0.5) for n in range(2)]
    assert read(wenetspeech(["S"], ["S"]), fields) == [first, second]
    with pytest.raises(InputError, match=r"several subsets, .* as in \S+list\.txt#S"):
        read(wenetspeech(["L", "M"], ["DEV"], repeats=3000))
    assert read(None, fields, "list.txt#M") == [first] * 3000
    assert read(None, fields, "list.txt#DEV") == [second] * 3000
    with pytest.raises(InputError, match=r"no subset XL\. Name one of DEV, L, M"):
        read(None, name="list.txt#XL")
    with pytest.raises(InputError, match="recording 2 is not JSON, is cut short"):
        read(wenetspeech(["S"], repeats=2)[:-60])
    with pytest.raises(InputError, match="GigaSpeech's form is not read"):
        read(wenetspeech(["{XL}"], text_key="text_tn"))
    read(LAYOUTS["Piper"])
    with pytest.raises(InputError, match="only WenetSpeech's listing has subsets"):
        read(None, name="list.txt#S")


@pytest.mark.parametrize(
    ("files", "source", "message"),
    [
        ({"wavs/u0.srt": "1"}, ".", r"u0\.srt: subtitles are not read\. .*data segment"),
        ({"wavs/u0.ass": "1"}, ".", r"u0\.ass: subtitles are not read\. .*audio, start, end"),
        ({}, ".", "data segment' lets a model write the texts"),
        ({"wavs/u0.vtt": "WEBVTT"}, "wavs/u0.vtt", r"u0\.vtt: subtitles are not read"),
        ({"wavs/u0.TextGrid": ""}, ".", "Praat's TextGrids are not read"),
        ({"list.xlsx": "PK\0"}, "list.xlsx", "Save it as CSV"),
        ({"hub/data-00000.arrow": ""}, "hub", "to_parquet"),
        ({"wavs/19-198.trans.txt": "u0 A"}, ".", "LibriSpeech's layout"),
        ({"train.tsv": ""}, ".", r"name it: train\.tsv"),
        ({"a.csv": "audio,text,said\nwavs/u0.wav,,a"}, "a.csv", "every row has an empty text"),
        ({"wav.scp": "u0 wavs/u0.wav", "text": "u0.wav a"}, ".", r"no text for any id of wav\.scp"),
    ],
)
def test_texts_that_are_not_read_are_named_in_one_error(folder, files, source, message):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(content)
    with pytest.raises(InputError, match=message):
        check_source(folder / source, None, [])


def test_times_may_be_copied_from_subtitles(read):
    content = "audio\tstart\tend\ttext\nwavs/u0.wav\t00:00:00,500\t00:00:01,500\tone"
    assert read(content, "start duration text") == [("wavs/u0.wav", 0.5, 1.0, "one")]


def test_parquet_with_audio_inside_and_in_shards(read, folder, tmp_path):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    for number, (audio, text, _) in enumerate(RIGHT):
        cell = {"bytes": (folder / audio).read_bytes(), "path": "clip.wav"}
        row = {"audio": cell, "sentence": text, "begin_time": 70.0, "end_time": 72.0}
        parquet.write_table(arrow.Table.from_pylist([row]), folder / f"train-0{number}.parquet")
    rows = read(None, "text start", ".")
    assert [row[1:] for row in rows] == [(ONE, None), (TWO, None)]
    assert (tmp_path / rows[1][0]).read_bytes() == (folder / "wavs/u1.wav").read_bytes()
    listed = [{"file_name": a, "text": t, "speaker": s} for a, t, s in RIGHT]
    parquet.write_table(arrow.Table.from_pylist(listed), folder / "test.parquet")
    assert read(None, name="test.parquet") == RIGHT
    empty = dict.fromkeys(listed[0])
    parquet.write_table(arrow.Table.from_pylist([*listed, empty]), folder / "test.parquet")
    assert read(None, name="test.parquet") == RIGHT
    with pytest.raises(InputError, match="several sets"):
        read(None, name=".")
    assert read(None, "text start", "train-*.parquet") == rows
    with pytest.raises(InputError, match="not a whole Parquet file"):
        read((folder / "test.parquet").read_bytes()[:-9], name="test.parquet")


def test_a_speakers_number_is_the_same_with_a_point(read):
    rows = read(f"audio,text,speaker\nwavs/u0.wav,{ONE},7.0\nwavs/u1.wav,{TWO},7.01\n")
    assert [speaker for _, _, speaker in rows] == ["7", "7.01"]


def test_speakers_numbers_beside_an_empty_column_are_not_taken_for_the_text(read):
    with pytest.raises(InputError, match=r"data\.columns"):
        read("wavs/u0.wav|0|\nwavs/u1.wav|1|\n")


def test_common_voice_may_have_a_quoted_line_break_and_unbalanced_quotes(read):
    header = "client_id\tpath\tsentence\n"
    broken = read(f'{header}ann\twavs/u0.wav\t"five eight\ntwo five"\nbob\twavs/u1.wav\t{TWO}\n')
    assert broken == RIGHT
    unbalanced = read(f'{header}ann\twavs/u0.wav\t"{ONE}\nbob\twavs/u1.wav\t{TWO}"\n')
    assert [text for _, text, _ in unbalanced] == [f'"{ONE}', f'{TWO}"']


def test_a_cut_gzip_file_is_named_as_such(read):
    with pytest.raises(InputError, match="gzip file is damaged"):
        read(gzip.compress(LAYOUTS["Piper"].encode())[:-9])


def test_no_file_of_a_folder_is_skipped_in_silence(read, folder, tmp_path, messages):
    soundfile.write(folder / "a.sph", np.sin(np.arange(800)) / 2, 8000, format="NIST")
    shutil.copy(folder / "wavs/u0.wav", folder / "b.odd")
    for name in ("a.txt", "b.txt", "gone.txt", "README.txt", "c.m4a", "wavs/u0.TextGrid"):
        (folder / name).write_text("words")
    split = screen("test", read_source(folder), tmp_path / "cache", 1)
    assert [u.id for u in split.utterances] == ["a.sph", "wavs/u0.wav", "wavs/u1.wav", "b.odd"]
    assert sorted(d.utterance.id for d in split.dropped) == ["c.m4a", "gone.txt"]
    assert "are not used: README.txt" in messages.text

    rows = [{"file_name": a, "transcript": t, "speaker": s} for a, t, s in RIGHT]
    (folder / "metadata.jsonl").write_text(jsonl(rows))
    assert read(None, name=".") == RIGHT
    assert "2 recordings are not in its listing" in messages.text


@pytest.mark.parametrize(
    ("content", "field", "expected"),
    [
        (f"u0|ann|{ONE}", "speaker", "ann"),
        ('client_id\tpath\tsentence\na\ta.mp3\t"a ""b"""', "text", 'a "b"'),
        ("audio,speaker_name\na.wav,ann", "speaker", "ann"),
        ("audio,start,stop\na.wav,1,2.5", "duration", 1.5),
        ('{"audio": "a.wav", "channel": 1}', "channel", 1),
        ('{"audio_filepath": "a.wav", "duration": 1}', "start", 0.0),
        ('{"audio": "a.wav", "text": "x²"}', "text", "x²"),
        ('{"audio": "a", "phones": "tʰ"}', "extra", {"phones": ["tʰ"]}),
    ],
)
def test_a_field_is_read_as_its_format_means_it(folder, content, field, expected):
    (listing := folder / "list.txt").write_text(content, encoding="utf-8")
    (utterance,) = read_new_source(listing, DataSettings())
    assert getattr(utterance, field) == expected


@given(
    base=st.sampled_from([*LAYOUTS.values(), wenetspeech(["S"]), "wavs\nu0.wav\t16000\n"]),
    at=st.integers(0, 400),
    junk=st.text('{}[]",:;|\t\n\\0123.-e nul', max_size=9),
)
def test_a_damaged_layout_gives_utterances_or_our_own_error(read, base, at, junk):
    at %= len(base)
    try:
        outcome = read(base[:at] + junk + base[at + len(junk) :])
    except InputError as error:
        outcome = "list.txt" in str(error)
    assert outcome
