import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddlespeech_ckpt.text.sentences import sentences, short_pieces

WRAPPED = "The old house stood at the end of a long road, where\nMary had lived since the war."


@pytest.mark.parametrize(
    "pair",
    [
        ("यह घर है।", " वह पेड़ है।"),
        ("これはペンです。", "あれはほんです。"),
        ("كيف حالك؟", " أنا بخير."),
        ("یہ گھر ہے۔", " وہ"),
        ("ሰላም።", "ነው።"),
        ("「はい。」", "そう"),
        ("ཀ།", " ཁ།"),
        ("ほんと?", "はい"),
        ('He said "no."', " On Jan. 5 he left."),
    ],
)
def test_sentences_end_in_every_script(pair):
    assert list(sentences("".join(pair), None)) == [sentence.strip() for sentence in pair]


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("en", "Dr. Miller won 3.5. Mrs. Jones lost.", "Dr. Miller won 3.5.|Mrs. Jones lost."),
        ("de-AT", "Am 3. Mai kam z. B. Dr. Maier. Gut.", "Am 3. Mai kam z. B. Dr. Maier.|Gut."),
        ("en", "Wait... what? No\u2026 yes . . . so...?", "Wait.|what?|No.|yes.|so?"),
        ("zh", "好\u2026\u2026是的", "好.|是的"),
        ("en", "...and so", "and so"),
        ("en", '"Go. It\'s late." "Now?" (Yes. Run.)', '"Go.|It\'s late."|"Now?"|(Yes.|Run.)'),
        ("en", "Say [[ a. B ]] at a.org/?x", "Say [[ a. B ]] at a.org/?x"),
        ("en", "To buy\r\n\r\nApples\r\nbread\r\n", "To buy|Apples|bread"),
        ("en", "# Plan\n- eat\n* rest\n\n1. Go\n2) Stay", "Plan|eat|rest|1: Go|2: Stay"),
        ("en", f"Home\n====\n{WRAPPED}", "Home|" + WRAPPED.replace("\n", " ")),
        ("en", f"- {WRAPPED}\n- End", WRAPPED.replace("\n", " ") + "|End"),
        ("zh", "一二三四五" * 5 + "\n六七。", "一二三四五" * 5 + "六七。"),
        ("en", "# a b #", "# a b #"),
    ],
)
def test_text_as_people_type_it(language, text, expected):
    assert "|".join(sentences(text, language)) == expected


@given(st.lists(st.sampled_from([*"aZ 好。.?!'\"()\u2026\n-", "\n\n", "Dr. ", "...", "\u00bb"])))
def test_every_letter_is_kept_in_its_order(parts):
    text = "".join(parts)
    pieces = [piece for sentence in sentences(text, "en") for piece in short_pieces(sentence, 7)]
    assert list(filter(str.isalpha, "".join(pieces))) == list(filter(str.isalpha, text))
    assert all(0 < len(piece) <= 7 and "\n" not in piece for piece in pieces)


def test_a_long_sentence_is_cut_at_a_comma_and_not_inside_a_number():
    assert list(short_pieces("one two, three four five", 12)) == ["one two,", "three four", "five"]
    assert list(short_pieces("we paid 1,000 at 8:00 today", 20)) == [
        "we paid 1,000 at",
        "8:00 today",
    ]
