import json
import pickle
import tracemalloc

import pytest

from paddlespeech_ckpt.data.identity import differences_of, identity_of
from paddlespeech_ckpt.data.settings import DataSettings
from paddlespeech_ckpt.data.sources import read_source
from paddlespeech_ckpt.data.splits import open_split
from tests.support import runs, shards
from tests.support.processes import cli

AUDIO = str(runs.SAMPLE / "audio/test_000.ogg")
RECORDING = {"sources": [{"type": "file", "channels": [0], "source": AUDIO}]}
SUPERVISION = {"id": "a", "start": 0, "duration": 1, "custom": {"digit": "7"}}
CUT = {"id": "a", "start": 0, "recording": RECORDING, "supervisions": [SUPERVISION]}
SEGMENT = {"sid": "a", "text": "", "begin_time": 0, "end_time": 1, "digit": "7"}


@pytest.mark.parametrize(
    "files",
    [
        {"a.csv": f"audio, digit\n{AUDIO},7"},
        {"a.csv": f"audio|digit\n{AUDIO}|7"},
        {"a.jsonl": json.dumps({"audio": AUDIO, "digit": "7"})},
        {"cuts.jsonl": json.dumps(CUT)},
        {"a.json": json.dumps({"audios": [{"path": AUDIO, "segments": [SEGMENT]}]})},
        {"wav.scp": f"a {AUDIO}", "utt2digit": "a 7", "utt2dur": "a 1"},
    ],
)
def test_a_listing_without_text_keeps_its_other_columns(tmp_path, files):
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    (utterance,) = read_source(tmp_path / next(iter(files)))
    assert (utterance.audio, utterance.text, utterance.extra) == (AUDIO, "", {"digit": "7"})
    assert pickle.loads(pickle.dumps(utterance)) == utterance


def test_without_other_columns_extra_is_an_empty_mapping(tmp_path):
    (utterance,) = read_source(runs.write_jsonl(tmp_path / "a.jsonl", [{"audio": AUDIO}]))
    assert utterance.extra == {}
    with pytest.raises(KeyError, match="'digit' is not among"):
        utterance.extra["digit"]


def test_columns_survive_convert_and_pack_even_under_the_name_of_a_role(tmp_path):
    extra = {"digit": 7, "marks": [1.5, None], "channel_id": "radio", "note": "\ud83d"}
    listing = runs.write_jsonl(tmp_path / "a.jsonl", [{"audio": AUDIO} | extra])
    converted = tmp_path / "b.jsonl"
    ignored = "data.columns={channel: null}"
    cli("data", "convert", listing, "--out", converted, "--set", ignored).expect(0)
    cli("data", "pack", converted, "--out", tmp_path / "packed").expect(0)
    for source in (converted, tmp_path / "packed", tmp_path / "packed/shard-000000.tar"):
        (utterance,) = shards.read(source, cache=tmp_path / "cache")
        assert utterance.extra == extra


@pytest.mark.parametrize("is_packed", [False, True])
def test_a_changed_column_is_changed_data_only_where_it_was_recorded(tmp_path, is_packed):
    def split_with(name, **columns):
        row = {"id": "a", "audio": AUDIO, "text": "one", "phones": "w n"} | columns
        source = runs.write_jsonl(tmp_path / f"{name}.jsonl", [row])
        if is_packed:
            cli("data", "pack", source, "--out", tmp_path / name).expect(0)
            source = tmp_path / name
        return open_split(DataSettings(train=source), "train")

    plain = split_with("plain")
    seven = split_with("seven", digit=7)
    eight = split_with("eight", digit=8)
    assert identity_of(plain) == identity_of(seven)
    if is_packed:
        assert plain.index.digest == seven.index.digest
        seven.utterances = eight.utterances = []  # as if that row were not in the sample
    given = identity_of(eight, with_columns=True)
    assert differences_of("train", identity_of(seven), given) == []
    assert differences_of("train", identity_of(seven, with_columns=True), given) == [
        "the train data differs in its columns"
    ]


def test_other_columns_take_little_memory(tmp_path):
    def bytes_a_row(columns):
        rows = [{"audio": f"{n}.wav"} | columns(n) for n in range(10_000)]
        listing = runs.write_jsonl(tmp_path / "a.jsonl", rows)
        tracemalloc.start()
        utterances = read_source(listing)
        size = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return size / len(utterances)

    plain = bytes_a_row(lambda n: {})
    assert bytes_a_row(lambda n: {"digit": n % 10}) < plain + 10
    assert bytes_a_row(lambda n: {f"c{c}": f"v{n}" for c in range(10)}) < plain + 350
