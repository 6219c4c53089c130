import jiwer
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddlespeech_ckpt.text import scoring
from paddlespeech_ckpt.text.lexicon import parse_lexicon
from paddlespeech_ckpt.text.pronunciation import (
    UnknownWords,
    characters,
    pronounce,
)
from paddlespeech_ckpt.tokenizers.subwords import SubwordTokenizer, train_subwords
from paddlespeech_ckpt.tokenizers.table import (
    Tokenizer,
    read_table,
    with_special_symbols,
    write_table,
)


def texts(least):
    return st.lists(st.sampled_from(["a", "b", "cab", "é"]), min_size=least, max_size=7).map(
        " ".join
    )


@given(st.lists(st.tuples(texts(1), texts(0)), min_size=1, max_size=5))
def test_the_rates_are_jiwers(pairs):
    said, heard = map(list, zip(*pairs, strict=True))
    report, theirs = (
        scoring.assess(said, heard, [None] * len(said)),
        jiwer.process_words(said, heard),
    )
    assert (report["wer"], report["cer"]) == pytest.approx((theirs.wer, jiwer.cer(said, heard)))
    edits = ("substitutions", "deletions", "insertions")
    assert [report[name] for name in edits] == [getattr(theirs, name) for name in edits]
    assert report["wer_interval"][0] <= report["wer"] <= report["wer_interval"][1]
    errors, length = scoring.error_rates(said, heard)["wer"]
    assert errors / length == pytest.approx(theirs.wer)


def test_mandarin_is_scored_by_character_and_speakers_apart():
    report = scoring.assess(["今天 天气 好", "ok"], ["今天天汽好", "ok"], ["li", "bo"])
    assert report["speakers"]["li"] == {"wer": 0.2, "cer": 0.2, "utterances": 1}
    assert report["speakers"]["bo"]["wer"] == 0


def test_the_aligned_listing():
    assert scoring.aligned("go to the red door", "go the bed door now") == [
        "ref: go to the red door ***",
        "hyp: go ** the bed door now",
        "        D      S        I",
    ]


def test_the_token_table_is_paddlespeechs():
    table = write_table(with_special_symbols(characters("b a")))
    assert table == b"<blank>\n<unk>\n<space>\na\nb\n<eos>\n"
    tokens = Tokenizer(read_table(table))
    assert tokens.encode("a z") == [3, 2, 1]
    assert tokens.decode([2, 3, 2, 2, 4, 5]) == "a b"


def test_subwords_round_trip_and_are_shorter():
    model = train_subwords(["seven nine", "nine seven seven"] * 20, 30)
    assert model == train_subwords(["seven nine", "nine seven seven"] * 20, 30)
    tokens = SubwordTokenizer(model)
    assert tokens.decode(tokens.encode("nine even")) == "nine even"
    assert len(tokens.encode("seven nine")) < 5


def test_whole_words_are_one_token_each_however_rare():
    tokens = SubwordTokenizer(
        train_subwords(["seven nine"] * 900 + ["b seventeen"], 99, whole_words=True)
    )
    assert len(tokens) == 4 + len(["blank", "unknown", "end"])
    assert tokens.decode(encoded := tokens.encode("b seven seventeen")) == "b seven seventeen"
    assert len(encoded) == 3
    assert tokens.decode(tokens.encode("nine even b")) == "nine b"


def test_pronunciations():
    lexicon = parse_lexicon(["Hi h ai", "hi x", ""])
    assert pronounce("Hi, 2 zzq", "english", lexicon) == [
        "h",
        "ai",
        ",",
        "<space>",
        "T",
        "UW1",
        "<space>",
        *"zzq",
    ]
    assert pronounce("中国有12人。", "mandarin", {}) == [
        "zh",
        "ong1",
        "g",
        "uo2",
        "y",
        "ou3",
        "sh",
        "i2",
        "er4",
        "r",
        "en2",
        "。",
    ]
    assert pronounce("AH0 b", "phones", {}) == ["AH0", "b"]
    assert pronounce("hi!", "lexicon", lexicon) == ["h", "ai", "!"]
    with pytest.raises(UnknownWords, match="there"):
        pronounce("hi there", "lexicon", lexicon)


def test_a_lexicon_may_have_probabilities_and_any_spelling():
    lexicon = parse_lexicon(["x-ray 0.99 1.0 X R", "don't D", "नमस्ते N"])
    assert pronounce('"X-ray", don’t नमस्ते', "lexicon", lexicon) == [
        '"',
        "<space>",
        "X",
        "R",
        '"',
        ",",
        "<space>",
        "D",
        "<space>",
        "N",
    ]
