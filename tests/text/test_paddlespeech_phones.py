"""The phones that PaddleSpeech's voices read."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlespeech_ckpt.text.mandarin import read_mandarin
from paddlespeech_ckpt.text.paddlespeech_phones import pronounce


def say(text, kind="mandarin", known=(), lexicon=None):
    return " ".join(pronounce(text, kind, lexicon or {}, set(known)))


@pytest.mark.parametrize(
    ("text", "phones"),
    [
        ("四十", "s ii4 sh iii2"),
        ("英文", "ing1 uen2"),
        ("去六月", "q v4 l iou4 ve4"),
        ("你好", "n i2 h ao3"),
        ("展览馆", "zh an2 l an2 g uan3"),
        ("买雨伞", "m ai3 v2 s an3"),
        ("不是", "b u2 sh iii4"),
        ("不能", "b u4 n eng2"),
        ("好不好", "h ao3 b u5 h ao3"),
        ("一定", "i2 d ing4"),
        ("一天", "i4 t ian1"),
        ("第一次", "d i4 i1 c ii4"),
        ("看一看", "k an4 i5 k an4"),
        ("他们的桌子", "t a1 m en5 d e5 zh uo1 z ii5"),
        ("妈妈", "m a1 m a5"),
        ("慢慢地走", "m an4 m an4 d e5 z ou3"),
        ("小孩儿", "x iao3 h air2"),
        ("女儿", "n v3 er2"),
    ],
)
def test_mandarin_is_read_as_it_is_spoken(text, phones):
    assert " ".join(read_mandarin(text)) == phones


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.text(
        st.sampled_from("一不儿了地子个好很嗯们第㐀\U00030000")
        | st.characters(min_codepoint=0x4E00, max_codepoint=0x9FFF),
        min_size=1,
        max_size=6,
    )
)
def test_any_characters_give_initials_finals_or_themselves(text):
    phones = read_mandarin(text)
    assert phones
    for phone in phones:
        assert phone in text or re.fullmatch(r"[zcs]h|[b-df-hj-np-tx-z]|[aeiouv][a-z]*[1-5]", phone)


def test_punctuation_is_a_pause_only_inside_a_sentence():
    assert say("“你好，，世界！”") == "n i2 h ao3 sp sh iii4 j ie4"
    assert say("One, two-three.", "english") == "W AH1 N sp T UW1 TH R IY1"


def test_numbers_are_spelled_and_languages_mix():
    assert say("3个cat") == "s an1 g e5 K AE1 T"
    assert say("2 cats", "english") == "T UW1 K AE1 T S"


def test_a_final_that_the_voice_lacks_is_replaced():
    assert say("小孩儿", known=["ai2"]) == "x iao3 h ai2 er2"
    assert say("妈妈", known=["a1"]) == "m a1 m a1"


def test_the_voices_own_phones_are_taken_as_they_are():
    assert say("h ang2", known=["h", "ang2"]) == "h ang2"
    assert say("N", "english", known=["N"]) == "EH1 N"


def test_an_unlisted_word_is_made_of_listed_ones(caplog):
    assert say("catdog's", "english") == "K AE1 T D AO1 G Z"
    assert "'catdog' is not in the dictionary, and is read as 'cat dog'" in caplog.text
    assert say("xqa", "english") == "EH1 K S K Y UW1 EY1"
    assert say("xqa", "english", lexicon={"xqa": ["Z", "AA1"]}) == "Z AA1"
