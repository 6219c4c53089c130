"""Subtitles keep every word, and stay within what a viewer can read."""

import io
import itertools

import av
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from paddlespeech_ckpt.text.subtitles import Subtitles
from paddlespeech_ckpt.text.transcript import Word
from paddlespeech_ckpt.text.word_breaks import word_spans


def spoken(words, pauses=(0.05,)):
    time, timed = 0.0, []
    for word, pause in zip(words, itertools.cycle(pauses)):
        timed.append(Word(word, time, time + 0.25))
        time += 0.25 + pause
    return timed


def read_back(words, kind="srt"):
    """Each cue's start, end and lines, as FFmpeg reads them."""
    subtitles = Subtitles(kind)
    text = subtitles.header + subtitles.cues(words)
    with av.open(io.BytesIO(text.encode())) as file:
        assert file.format.name == {"srt": "srt", "vtt": "webvtt"}[kind]
        packets = [packet for packet in file.demux() if packet.size]
        return [(p.pts, p.pts + p.duration, bytes(p).decode().splitlines()) for p in packets]


@pytest.mark.parametrize("kind", ["srt", "vtt"])
@given(
    st.lists(
        st.sampled_from(["a", "so,", "words", "longer.", "unreasonably"]), min_size=1, max_size=60
    ),
    st.lists(st.sampled_from([0, 0.1, 0.5, 3, 4000]), min_size=1),
)
def test_cues_hold_all_words_in_two_short_lines_and_never_overlap(kind, words, pauses):
    timed = spoken(words, pauses)
    cues = read_back(timed, kind)
    assert [word for *_, lines in cues for line in lines for word in line.split()] == words
    times = [time for start, end, _ in cues for time in (start, end)]
    assert times == sorted(times)
    first = 0
    for start, end, lines in cues:
        assert len(lines) <= 2
        assert max(map(len, lines)) <= 42
        assert 0 < end - start <= 7000
        assert start == round(1000 * timed[first].start)
        first += len(" ".join(lines).split())
        assert end >= round(1000 * timed[first - 1].end) - 1


def test_a_cue_ends_at_a_pause_or_a_sentence_and_stays_long_enough_to_be_read():
    words = spoken(["Yes.", "It", "is", "so.", "And", "then", "no"], [0, 0, 0, 0, 0, 2])
    assert read_back(words) == [
        (0, 1000, ["Yes. It is so."]),
        (1000, 2000, ["And then"]),
        (3500, 4500, ["no"]),
    ]


def test_chinese_has_no_spaces_and_half_as_many_characters_in_a_line():
    ((*_, lines),) = read_back(spoken([*"你好" * 6, "，", *"世界" * 5], [0]))
    assert lines == ["你好" * 6 + "，", "世界" * 5]


def test_japanese_breaks_between_phrases_and_after_a_sentence():
    sentences = [
        "皆さんこんにちは、今日は本当にありがとうございます。",
        "これからコンピューターとインターネットについてお話しします。",
    ]
    text = "".join(sentences)
    words = [text[start:end] for start, end in word_spans(text)]
    assert {"本当に", "お話しします。"} < set(words)
    cues = [lines for *_, lines in read_back(spoken(words))]
    assert ["".join(lines) for lines in cues] == sentences
    assert cues[0][0] == "皆さんこんにちは、"
    assert max(cell_len(line) for lines in cues for line in lines) <= 42


def test_a_cue_of_fast_speech_leaves_with_it():
    words = spoken(["unreasonably"] * 5, [0])
    ((_, end, _),) = read_back(words)
    assert end <= 1000 * words[-1].end + 300


@pytest.mark.parametrize("kind", ["srt", "vtt"])
def test_a_word_cannot_begin_a_cue_or_hold_an_escape_code(kind):
    ((*_, lines),) = read_back(spoken(["a\n\n2\r\nb", "\x1b", "c\x1b\x9b\x00d"]), kind)
    assert lines == ["a 2 b cd"]


def test_srt_has_no_markup():
    ((*_, lines),) = read_back(spoken(["<i>a", "{\\an8}b", "c-->d"]))
    assert "".join(lines).replace(" ", "") == "\u2039i\u203aa(\u2216an8)bc--\u203ad"


def test_vtt_escapes_what_would_be_markup():
    assert "&lt;unk&gt; R&amp;D" in Subtitles("vtt").cues(spoken(["<unk>", "R&D"]))
