"""`data audit`, with a real recogniser, and its page."""

import base64
import io
import json
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser
from urllib.parse import unquote

import numpy as np
import pytest
import soundfile

from paddlespeech_ckpt.audio.io import read_audio
from paddlespeech_ckpt.auditing import page
from paddlespeech_ckpt.auditing.findings import Finding
from paddlespeech_ckpt.auditing.listening import Hearing
from paddlespeech_ckpt.cli import build_parser
from paddlespeech_ckpt.data.utterance import Utterance
from paddlespeech_ckpt.errors import InputError
from paddlespeech_ckpt.inference.recogniser import Recogniser
from tests.support import runs, shards, speech
from tests.support.speech import CLIPS, RATE, TEXTS

MODEL = speech.EXPORTS / "u2"
MARKUP = '"></dd><img src=x onerror="document.title=1"><script>document.title=1</script>&amp;'


def audit(source, out, *options, model=MODEL):
    line = ["data", "audit", source, "--model", model, "--out", out, "--set=data.workers=1"]
    arguments = build_parser().parse_args([*map(str, line), *map(str, options)])
    arguments.run(arguments)
    return runs.read_jsonl(out)


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    """A folder with HTML in its name, in an id and in a text, after its audit."""
    folder = tmp_path_factory.mktemp("audit") / "<i>&lt;"
    folder.mkdir()
    long = speech.with_pauses(CLIPS[:3], 0.3)
    loud = np.clip(CLIPS[3] / np.abs(CLIPS[3]).max() * 4, -1, 1)
    rows = [(f"right{n}", CLIPS[n], TEXTS[n].title() + "!") for n in (0, 1, 2)]
    rows += [
        ("swapped", CLIPS[4], TEXTS[5]),
        ("other", CLIPS[5], TEXTS[4]),
        ("cut", long, TEXTS[0]),
        ("loud", loud, TEXTS[3]),
        ("copy", CLIPS[0], TEXTS[0]),
        (MARKUP, CLIPS[3], MARKUP),
        ("empty", CLIPS[1][1:], ""),
    ]
    listed = []
    for number, (name, samples, text) in enumerate(rows):
        soundfile.write(folder / f"{number}.wav", samples, RATE)
        listed.append({"id": name, "audio": f"{number}.wav", "text": text, "mood": number})
    listed.append({"id": "gone", "audio": "gone.wav", "text": "one"})
    source = runs.write_jsonl(folder / "train.jsonl", listed)
    audit(source, folder / "ranked.jsonl", "--keep", folder / "clean.jsonl")
    return folder


def test_every_row_is_ranked_with_its_faults(audited):
    ranked = runs.read_jsonl(audited / "ranked.jsonl")
    assert [row["score"] for row in ranked] == sorted((r["score"] for r in ranked), reverse=True)
    rows = {row["id"]: row for row in ranked}
    kinds = {name: [fault.split(":")[0] for fault in row["faults"]] for name, row in rows.items()}
    assert kinds.pop(MARKUP)
    assert kinds == {
        "right0": [],
        "right1": [],
        "right2": [],
        "swapped": ["another row's text"],
        "other": ["another row's text"],
        "cut": ["extra speech"],
        "loud": ["clipped"],
        "copy": ["repeated audio"],
        "empty": ["empty text"],
        "gone": ["missing audio"],
    }
    swapped = rows["swapped"]
    assert (swapped["heard"], swapped["text"], swapped["line"]) == (TEXTS[4], TEXTS[5], 4)


def test_the_kept_rows_are_as_the_user_wrote_them(audited):
    assert runs.read_jsonl(audited / "clean.jsonl") == runs.read_jsonl(audited / "train.jsonl")[:3]


def test_a_changed_text_needs_no_listening(audited, tmp_path, monkeypatch):
    copy = shutil.copytree(audited, tmp_path / "copy")
    rows = runs.read_jsonl(copy / "train.jsonl")
    rows[3]["text"], rows[4]["text"] = rows[4]["text"], rows[3]["text"]
    runs.write_jsonl(copy / "train.jsonl", rows)
    monkeypatch.setattr(Recogniser, "_decode", lambda self, group, *_: [1 / 0 for _ in group])
    audit(copy / "train.jsonl", copy / "ranked.jsonl", "--keep", copy / "clean.jsonl")
    assert runs.read_jsonl(copy / "clean.jsonl") == rows[:5]
    assert (copy / "clean.jsonl.bak").exists()


def test_the_segments_of_a_kaldi_folder_are_kept_as_a_manifest_that_trains(tmp_path, recipe, out):
    kaldi = tmp_path / "kaldi"
    kaldi.mkdir()
    soundfile.write(tmp_path / "talk.flac", np.concatenate(CLIPS), RATE)
    ends = np.cumsum([0, *map(len, CLIPS)]) / RATE
    texts = [*TEXTS[:5], "a sentence that nobody has ever said here"]
    (kaldi / "wav.scp").write_text(f"talk {tmp_path / 'talk.flac'}\n")
    (kaldi / "segments").write_text(
        "".join(f"u{n} talk {ends[n]} {ends[n + 1]}\n" for n in range(6))
    )
    (kaldi / "text").write_text("".join(f"u{n} {text}\n" for n, text in enumerate(texts)))
    clean = tmp_path / "elsewhere/clean.jsonl"
    audit(kaldi, tmp_path / "ranked.jsonl", "--keep", clean, model=speech.BUNDLE)
    assert [row["text"] for row in runs.read_jsonl(clean)] == TEXTS[:5]
    trained = runs.train(recipe, out, f"data.train={clean}", "train.stop=1 step").expect(0)
    assert "train: 5 utterances" in trained.stderr


def test_shards_are_audited_but_cannot_be_kept(tmp_path):
    packed = shards.pack(runs.write_jsonl(tmp_path / "a.jsonl", speech.ROWS), tmp_path / "shards")
    ranked = audit(packed, tmp_path / "ranked.jsonl")
    assert sorted(row["heard"] for row in ranked) == sorted(TEXTS)
    with pytest.raises(InputError, match="cannot name audio inside shards"):
        audit(packed, tmp_path / "ranked.jsonl", "--keep", tmp_path / "clean.jsonl")


def test_a_source_that_does_not_fit_at_all_keeps_nothing(tmp_path, caplog):
    rows = [row | {"text": "Мы посадили лук вдоль стены"} for row in speech.ROWS]
    source = runs.write_jsonl(tmp_path / "a.jsonl", rows)
    with pytest.raises(InputError, match="every row has a fault"):
        audit(source, tmp_path / "ranked.jsonl", "--keep", tmp_path / "clean.jsonl")
    assert "100% of the texts do not fit" in caplog.text


def test_wrong_arguments_are_refused(tmp_path):
    source = runs.write_jsonl(tmp_path / "a.jsonl", speech.ROWS)
    textless = runs.write_jsonl(tmp_path / "b.jsonl", [{"audio": speech.ROWS[0]["audio"]}])
    out = tmp_path / "ranked.jsonl"
    for arguments, message in [
        ((source, source), "is the source"),
        ((source, out, "--keep", source), "is the source"),
        ((source, out, "--keep", out), "the same file"),
        ((source, tmp_path / "ranked.html"), r"ends in \.jsonl"),
        ((source, out, "--max-score=50"), "from 0 to 1"),
        ((textless, out), "text"),
    ]:
        with pytest.raises(InputError, match=message):
            audit(*arguments)
    assert runs.read_jsonl(source) == speech.ROWS


class Parsed(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags = set()
        self.sources = []
        self.text = ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_page_holds_its_audio_and_shows_markup_as_text(audited):
    parsed = Parsed((audited / "ranked.html").read_text())
    assert not parsed.tags & {"img", "script", "i"}
    assert parsed.text.count(MARKUP) == 2  # the id and the text
    assert f"{audited / 'train.jsonl'}:4" in parsed.text
    assert all(source.startswith("data:audio/mpeg;base64,") for source in parsed.sources)
    first = next(row for row in runs.read_jsonl(audited / "ranked.jsonl") if "heard" in row)
    played, _ = soundfile.read(io.BytesIO(base64.b64decode(parsed.sources[0].partition(",")[2])))
    assert np.corrcoef(played, read_audio(audited / first["audio"], RATE))[0, 1] > 0.9


def test_the_page_marks_the_differences_and_has_a_bounded_size(monkeypatch):
    monkeypatch.setattr(page, "MOST_AUDIO_BYTES", 20_000)
    utterance = Utterance("a", "", "One, two three", duration=1, rate=RATE)
    finding = Finding(utterance, Hearing("one too three", None, 1, 0, ""), 0.9)
    text = page.page_of("x " * 50_000, [], [finding] * 500, lambda _: CLIPS[0])
    assert "One, <mark>two</mark> three" in text
    assert "one <mark>too</mark> three" in text
    assert 0 < len("".join(Parsed(text).sources)) < 21_000
    assert text.count("<article>") == 100
    assert len(text) < 70_000


PROBE = """\
<iframe src="ranked.html" onload="report(this.contentDocument)"></iframe><pre></pre><script>
async function report(page) {
  const audio = page.querySelector("audio");
  await audio.play();
  await new Promise(resolve => audio.ontimeupdate = () => audio.currentTime > 0.1 && resolve());
  const elements = page.querySelectorAll("img, script, i").length;
  const seen = {title: page.title, text: page.body.innerText, seconds: audio.duration, elements};
  console.log("seen " + encodeURIComponent(JSON.stringify(seen)) + " end");
}
</script>"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_in_a_browser_the_audio_plays_and_markup_stays_text(audited, tmp_path):
    shutil.copy(audited / "ranked.html", tmp_path)
    (tmp_path / "probe.html").write_text(PROBE)
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--enable-logging=stderr",
        "--mute-audio",
        "--allow-file-access-from-files",
        "--autoplay-policy=no-user-gesture-required",
    ]
    flags += [f"--user-data-dir={tmp_path / 'profile'}", *["--no-sandbox"] * (os.geteuid() == 0)]
    line = ["timeout", "120", "chromium", *flags, (tmp_path / "probe.html").as_uri()]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as browser:
        report = next(
            (found for said in browser.stderr if (found := re.search(r"seen (\S+) end", said))),
            None,
        )
        browser.terminate()
    assert report, "the audio has not played"
    seen = json.loads(unquote(report[1]))
    assert seen["title"] == f"Audit of {audited / 'train.jsonl'}"
    assert seen["text"].count(MARKUP) == 2
    assert seen["elements"] == 0
    assert seen["seconds"] > 0.5
