"""Aligning and cutting, on made-up recordings whose every word has a known time."""

import random
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddlespeech_ckpt.audio.activity import FRAME_SECONDS
from paddlespeech_ckpt.segmenting.heard import Heard
from paddlespeech_ckpt.segmenting.matching import Reason
from paddlespeech_ckpt.segmenting.segments import Limits, passages
from paddlespeech_ckpt.text.transcript import Word

FOX = "the quick brown fox jumps over the lazy dog"
JUGS = "pack my box with five dozen liquor jugs"
ZEBRAS = "how vexingly quick daft zebras jump"
SPHINX = "sphinx of black quartz judge my vow"


class Speech:
    """A recording of `phrases`, with a pause around each.

    The model hears `said/heard` as `heard`, and `said/` not at all. Its times are `lag` late.
    """

    def __init__(self, *phrases, pause=0.8, lag=0.0, confidence=0.9):
        self.spans = []
        words = []
        now = pause
        for phrase in phrases:
            start = now
            for word in phrase.split():
                said, slash, heard = word.partition("/")
                seconds = 0.1 + (0.06 if said.isascii() else 0.15) * len(said)
                if heard or not slash:
                    words.append(Word(heard or said, now + lag, now + seconds + lag, confidence))
                now += seconds
            self.spans.append((start, now))
            now += pause
        self.end = now
        levels = np.zeros(round(now / FRAME_SECONDS), np.uint8)
        for start, end in self.spans:
            levels[round(start / FRAME_SECONDS) : round(end / FRAME_SECONDS)] = 255
        self.heard = Heard(0.0, words, levels.tobytes())

    def cut(self, text, language=None, **limits):
        return passages(self.heard, self.end, text, language, Limits(**limits))

    def segments(self, text, language=None, **limits):
        """Each segment's text, and the numbers of its phrases. None may be cut through."""
        found = []
        for passage in self.cut(text, language, **limits):
            if not passage.reason:
                for edge in (passage.start, passage.end):
                    assert not any(start < edge < end for start, end in self.spans)
                inside = [passage.start <= start < passage.end for start, _ in self.spans]
                found.append((passage.text, *np.flatnonzero(inside)))
        return found

    def left_out(self, text, **limits):
        return [(p.reason, p.text, p.heard) for p in self.cut(text, **limits) if p.reason]


def sentence(words):
    return f"{words.capitalize()}."


def text_of(*phrases):
    return " ".join(map(sentence, phrases))


@pytest.mark.parametrize("lag", [-0.15, 0, 0.2])
def test_cuts_lie_in_the_pauses_whatever_the_word_times_say(lag):
    speech = Speech(FOX, f"a {JUGS} if", ZEBRAS, lag=lag)
    texts = ["The QUICK, brown fox jumps over the «lazy» dog!", sentence(f"a {JUGS} if")]
    texts.append("— How vexingly quick daft zébras jump?")
    assert speech.segments(" ".join(texts)) == [(text, n) for n, text in enumerate(texts)]


def test_what_only_one_side_has_is_left_out_with_its_reason():
    speech = Speech(FOX, "let us start again", JUGS, SPHINX, "we drove home in silence")
    text = text_of(FOX, JUGS, ZEBRAS, SPHINX, "nobody expected that result")
    assert speech.segments(text) == [(sentence(FOX), 0), (sentence(JUGS), 2), (sentence(SPHINX), 3)]
    assert speech.left_out(text) == [
        (Reason.NO_TEXT, "", "let us start again"),
        (Reason.NOT_SPOKEN, sentence(ZEBRAS), ""),
        (Reason.DIFFERENT, "Nobody expected that result.", "we drove home in silence"),
    ]
    extra = speech.cut(text)[1]
    assert (extra.start, extra.end) == pytest.approx(speech.spans[1], abs=0.05)


def test_speech_that_neither_the_text_nor_the_model_has_is_left_out():
    speech = Speech(FOX, "something/ the/ model/ skips/", JUGS)
    assert speech.segments(text_of(FOX, JUGS)) == [(sentence(FOX), 0), (sentence(JUGS), 2)]
    inside = Speech(FOX.replace("fox", "fox something/ the/ model/ skips/"), JUGS)
    assert inside.segments(f"{FOX}\n{JUGS}") == [(JUGS, 1)]
    assert [numbers for _, *numbers in inside.segments(None)] == [[1]]


@pytest.mark.parametrize(
    ("said", "written"),
    [(FOX.replace("fox", "fox suddenly"), FOX), (FOX, FOX.replace("fox", "fox suddenly"))],
)
def test_a_sentence_with_a_word_too_many_is_left_out(said, written):
    found = Speech(JUGS, said, SPHINX).segments(text_of(JUGS, written, SPHINX))
    assert found == [(sentence(JUGS), 0), (sentence(SPHINX), 2)]


def test_of_two_takes_the_whole_one_is_kept():
    speech = Speech(JUGS, "the quick brown fox jumps over sorry", FOX, SPHINX)
    assert speech.segments(text_of(JUGS, FOX, SPHINX))[1] == (sentence(FOX), 2)


def test_the_score_is_the_share_of_letters_that_were_heard():
    speech = Speech(FOX.replace("quick", "quick/quack").replace("lazy", "lazy/hazy"), JUGS)
    assert [p.score for p in speech.cut(text_of(FOX, JUGS))] == [33 / 35, 1]
    assert speech.segments(text_of(FOX, JUGS), min_score=0.95) == [(sentence(JUGS), 1)]


@pytest.mark.parametrize("language", ["en", None])
def test_numbers_keep_their_spelling(language):
    spelled = "it fell by twelve percent in nineteen eighty four"
    written = "It fell by 12% in 1984."
    speech = Speech(spelled, "so they told me", "room fortytwo/42 is free")
    found = speech.segments(f"{written} Room forty-two is free.", language)
    assert found == [(written, 0), ("Room forty-two is free.", 2)]


def test_a_number_may_be_read_digit_by_digit():
    speech = Speech("fiveeighttwofive/5825", "call three nine five six")
    assert [p.score for p in speech.cut("Five eight two five. Call 3956.", "en")] == [1, 1]


def test_a_word_that_may_span_several_phrases_places_nothing():
    speech = Speech(FOX, "three/ nine/ five/ six/", "sixthreethreeone/3956-6331")
    text = text_of(FOX, "three nine five six", "six three three one")
    assert speech.segments(text, "en") == [(sentence(FOX), 0)]


@pytest.mark.parametrize("language", ["en", None])
def test_the_numbers_of_verses_are_not_kept(language):
    found = Speech(FOX, JUGS).segments(f"1 {sentence(FOX)} 2 {sentence(JUGS)}", language)
    assert found == [(sentence(FOX), 0), (sentence(JUGS), 1)]


def test_an_aside_stays_only_if_it_is_read_aloud():
    speech = Speech(FOX, JUGS, f"note {SPHINX}")
    text = (
        "[00:00:01] JOHN SMITH: The quick brown fox [laughs] jumps over the lazy dog (coughs).\n"
        "00:04 Pack my box (with five dozen) liquor jugs. <applause>\n"
        f"Note: {SPHINX}."
    )
    assert speech.segments(text) == [
        (sentence(FOX), 0),
        ("Pack my box (with five dozen) liquor jugs.", 1),
        (f"Note: {SPHINX}.", 2),
    ]


def test_a_line_is_a_sentence_only_in_a_text_without_punctuation():
    speech = Speech("the quick brown fox", "jumps over the lazy dog", JUGS)
    lines = "the quick brown fox\njumps over the lazy dog"
    assert len(speech.segments(f"{lines}\n{JUGS}")) == 3
    wrapped = f"{sentence(lines)} {sentence(JUGS)}"
    assert speech.segments(wrapped) == [(sentence(FOX), 0, 1), (sentence(JUGS), 2)]


@pytest.mark.parametrize(
    ("phrases", "texts"),
    [
        (
            ["今 天 天 气 很 好", "请 大 家 安 静", "我 们 去 公 园/元 散 步 吧"],
            ["今天天气很好。", "“我们去公园，\n散步吧！”"],
        ),
        (
            ["今日は いい 天気ですね", "少々 お待ちください", "こーひーを 飲みに 行きましょう"],
            ["今日はいい天気ですね。", "コーヒーを飲みに行きましょう。"],
        ),
        (
            ["आज मौसम अच्छा है", "कृपया शांत रहें", "हम बाज़ार/बाजार जा रहे हैं"],
            ["आज मौसम अच्छा है।", "हम बाज़ार जा रहे हैं।"],
        ),
    ],
)
def test_other_scripts(phrases, texts):
    text = ("" if "。" in texts[0] else " ").join(texts)
    assert Speech(*phrases).segments(text) == [(texts[0], 0), (texts[1].replace("\n", ""), 2)]


def test_a_long_sentence_is_cut_at_a_comma_and_a_short_one_is_joined():
    speech = Speech(FOX, JUGS, ZEBRAS, "no", SPHINX, pause=0.4)
    text = f"{FOX} {JUGS}, {ZEBRAS}. No. {sentence(SPHINX)}"
    found = speech.segments(text, max_seconds=7)
    assert found[0] == (f"{FOX} {JUGS},", 0, 1)
    assert " ".join(text for text, *_ in found) == text
    assert len(found) == 3


def test_speech_without_a_pause_is_not_cut():
    speech = Speech(f"{FOX} {JUGS} {ZEBRAS}", "no")
    left_out = speech.left_out(text_of(FOX, JUGS, ZEBRAS), max_seconds=5)
    assert left_out[0][:2] == (Reason.NO_PAUSE, text_of(FOX, JUGS, ZEBRAS))
    assert Speech("no", pause=0.2).left_out("No.") == [(Reason.TOO_SHORT, "No.", "no")]


def test_without_a_text_the_models_own_is_cut_and_scored_by_its_confidence():
    phrases = sentence(FOX), sentence(JUGS)
    found = Speech(*phrases, confidence=0.8).cut(None)
    assert [(p.text, p.score) for p in found] == [(text, pytest.approx(0.8)) for text in phrases]
    assert {p.reason for p in Speech(*phrases, confidence=0.3).cut(None)} == {Reason.UNSURE}


def prose(count, seed, vocabulary=400):
    letters = random.Random(0)
    words = ["".join(letters.choices("aeioubdgklmnprst", k=5)) for _ in range(vocabulary)]
    rng = random.Random(seed)
    return [" ".join(rng.choices(words, k=8)) for _ in range(count)]


def test_a_chapter_is_found_in_its_book_and_not_in_another():
    book = prose(400, seed=1)
    speech = Speech(*book[200:220])
    assert speech.segments("\n".join(book)) == [(text, n) for n, text in enumerate(book[200:220])]
    assert speech.segments("\n".join(prose(100, seed=2))) == []


def test_a_text_that_repeats_itself_is_aligned():
    phrases = [FOX, JUGS] * 40
    assert Speech(*phrases).segments("\n".join(phrases)) == [(p, n) for n, p in enumerate(phrases)]


def test_memory_grows_no_faster_than_the_length():
    peaks = []
    for count in (60, 180):
        phrases = prose(count, seed=3)
        speech = Speech(*phrases)
        tracemalloc.start()
        speech.cut("\n".join(phrases))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 3.5 * peaks[0]


WORDS = st.sampled_from(["one", "seven", "eleven/7", "um/", "好", "Yes.", "dot/.", "a/(b)", "x/%"])
TEXTS = st.lists(st.sampled_from([*"好。.,\n-([)]:1%あ\u0301", " one", " seven", " Yes."]))


@given(
    st.lists(st.lists(WORDS, min_size=1, max_size=5).map(" ".join), max_size=4),
    st.none() | TEXTS.map("".join),
    st.sampled_from([0, 0.05, 0.5]),
)
def test_any_input_gives_segments_in_order_and_within_the_limits(phrases, text, pause):
    speech = Speech(*phrases, pause=pause)
    end = 0
    for passage in speech.cut(text, min_seconds=0.2, max_seconds=3, min_score=0):
        if not passage.reason:
            assert end - 1e-9 <= passage.start < passage.end <= speech.end + 1e-9
            assert 0.2 <= passage.end - passage.start <= 3
            assert any(map(str.isalnum, passage.text))
            end = passage.end
