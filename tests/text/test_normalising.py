import re
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlespeech_ckpt import InputError
from paddlespeech_ckpt.text.casing import lower
from paddlespeech_ckpt.text.lexicon import parse_lexicon
from paddlespeech_ckpt.text.normal_form import as_written, normalise
from paddlespeech_ckpt.text.normaliser import normalise_text
from paddlespeech_ckpt.text.pronunciation import pronounce, spell_out
from paddlespeech_ckpt.text.spoken_forms import spoken_form


@pytest.mark.parametrize("text", ["tʰ nʲ kʷ", "น้ำ", "ໜ", "և", "ㄱㅏ", "1½ m²", "nº", "می\u200cروم"])
def test_letters_are_kept_except_in_nfkc(text):
    assert normalise(text) == text
    assert normalise(text, "NFKC") == unicodedata.normalize("NFKC", text)


def test_only_forms_of_print_are_unified():
    assert normalise(" ＡＢ，\u3000ｶﾞ ﬁ e\u0301 ﻻ a\u00adb\u200b") == "AB, ガ fi é لا ab"
    assert as_written(" a\u0303ʰ") == "a\u0303ʰ"
    assert as_written("tʰ", "NFKC") == "th"


@given(st.text("aeΩ \u0301\u0323\u00ad\u200bｶﾞￂﾡ￣ﬁﻻﹰำʰ"))
def test_normalising_twice_changes_nothing(text):
    assert normalise(normalise(text)) == normalise(text)


@pytest.mark.parametrize(
    ("text", "language", "lowered"),
    [
        ("IŞIK İyi", None, "ışık iyi"),
        ("IRMAK", "tr-TR", "ırmak"),
        ("IRMAK", None, "irmak"),
        ("I saw İzmir", None, "i saw izmir"),
        ("In İzmir", "en", "in izmir"),
    ],
)
def test_turkish_keeps_its_two_letters_i(text, language, lowered):
    assert lower(text, language) == lowered


def test_lexicons_of_mfa_cmudict_and_kaldi():
    lines = [
        ";;; a comment",
        "five\t1\t0.0\t0.0\t0.0\tf aj v",
        "two t uw # numeral",
        "READ(2)  R EH1 D",
        "the\t0.01\t0.1\t1\t1.2\tð iː",
        "the\t0.99\t0.1\t1.0\t1.2\tð ə",
        "top\t1\ttʰ ɒ p",
        "deux d 2",
        "œuf 9 f",
        "#sharp S #1",
        "[noise] spn",
    ]
    lexicon = parse_lexicon(lines)
    assert {word: " ".join(phones) for word, phones in lexicon.items()} == {
        "five": "f aj v",
        "two": "t uw",
        "read": "R EH1 D",
        "the": "ð ə",
        "top": "tʰ ɒ p",
        "deux": "d 2",
        "œuf": "9 f",
        "#sharp": "S #1",
        "[noise]": "spn",
    }
    assert pronounce("[noise] two", "lexicon", lexicon) == ["spn", "<space>", "t", "uw"]
    assert parse_lexicon(["a 1 x", "b 0.5 y"]) == {"a": ["x"], "b": ["y"]}
    assert parse_lexicon(["m² tʰ"], form="NFKC") == {"m2": ["th"]}


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("1½ cups", "one and a half cups"),
        ("$5 million", "five million dollars"),
        ("8:00", "eight o'clock"),
        ("-5 degrees", "minus five degrees"),
        ("the 1990s", "the nineteen nineties"),
        ("1995-2010", "nineteen ninety five to twenty ten"),
        ("1,205.5%", "one thousand two hundred and five point five percent"),
        ("a thousand, 1000 or 21,000", "a thousand, one thousand or twenty one thousand"),
        ("$5 thousand", "five thousand dollars"),
        ("1001", "one thousand and one"),
        ("3 mètres", "three mètres"),
        ("$3.50 or £0.01", "three dollars fifty cents or one penny"),
        ("2024-01-28", "the twenty eighth of january twenty twenty four"),
        ("555-123-4567", "five five five, one two three, four five six seven"),
        ('Mr. X said "3" — café', 'mister x said "three" — café'),
    ],
)
def test_english_spoken_forms(written, spoken):
    assert spell_out(normalise(written)) == spoken


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("1,000元", "一千元"),
        ("2024-01-28", "二零二四年一月二十八日"),
        ("10:05开会", "十点零五分开会"),
        ("2个人", "两个人"),
        ("第2个", "第二个"),
        ("2月2日", "二月二日"),
    ],
)
def test_mandarin_spoken_forms(written, spoken):
    assert pronounce(written, "mandarin", {}) == pronounce(spoken, "mandarin", {})


@pytest.mark.parametrize(
    ("language", "written", "spoken"),
    [
        ("de", "1.205 und 3,50.", "eintausendzweihundertfünf und drei Komma fünf null."),
        ("hi", "१,००,००० लोग", "एक लाख लोग"),
        ("es-MX", "21 y 07", "veintiuno y cero siete"),
        ("en", "I HAVE 3 CATS", "I HAVE THREE CATS"),
    ],
)
def test_numbers_of_other_languages(language, written, spoken):
    assert spoken_form(written, language) == spoken


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.text("0123456789 am" + "!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~£¥°²€½é…个", max_size=12))
def test_no_digit_is_left(text):
    for language in ("en", "zh", "de"):
        assert not re.search("[0-9]", spoken_form(text, language))


def test_numbers_need_a_language_that_has_rules():
    assert normalise_text("no digits", ["numbers"]) == "no digits"
    with pytest.raises(InputError, match=r"Set data\.language"):
        normalise_text("3", ["numbers"])
    with pytest.raises(InputError, match="no rules for the language 'xx'"):
        normalise_text("3", ["numbers"], "xx")


def test_tags_survive_the_other_steps_or_are_removed():
    text, steps = "[Noise_2] It's $2, <unk> [not a tag]", ["punctuation", "lower", "numbers"]
    assert normalise_text(text, steps, "en") == "[noise_2] it's two dollars <unk> not a tag"
    assert normalise_text(text, [*steps, "tags"], "en") == "it's two dollars not a tag"


def test_a_tag_is_one_symbol_or_is_spelled():
    assert pronounce("İ[a]", "characters", {}, keeps_tags=False) == ["i", "[", "a", "]"]
    assert pronounce("İ[a]", "characters", {}) == ["i", "[a]"]
