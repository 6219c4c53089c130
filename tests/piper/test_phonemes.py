"""eSpeak NG's phonemes, for Piper's voices and for FastSpeech2."""

import json

import piper
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddlespeech_ckpt import InputError
from paddlespeech_ckpt.data.splits import open_splits
from paddlespeech_ckpt.inference.pretrained_models import untuned_task
from paddlespeech_ckpt.recipe.loading import load_recipe
from paddlespeech_ckpt.recipe.task_building import spec_for
from paddlespeech_ckpt.tasks.tts import TtsTask
from paddlespeech_ckpt.tokenizers import espeak
from paddlespeech_ckpt.tokenizers.phonemes import PhonemeTokenizer
from tests.support import runs
from tests.support.piper import copy_sample

TEXTS = {
    "en-us": [
        "Hello, world! How are you? Fine; thanks: really.",
        'Tom paid $5.50 at 3 on 1/2/2024 (she said "no"), e.g. twice',
        "What?! A well-known naïve café \u2014 it\u2019s 50% off,",
        "Say [[ tˈɒmɑːtoʊ ]] and boy, how they go by.",
    ],
    "de": ["Ich möchte 21 Brötchen, bitte. Das Team ist cool!"],
    "fr": ["Un bon vin blanc, s'il vous plaît ?"],
    "es": ["¿Qué tal? ¡Muy bien, señor!"],
    "ru": ["Съешь ещё этих булок, да выпей чаю. Это Windows."],
    "vi": ["Xin chào, thế giới."],
    "hi": ["नमस्ते, दुनिया। आप कैसे हैं?"],
}


def ids_of(tokenizer, text):
    return [tokenizer.encode_sentence(symbols).tolist() for symbols in tokenizer.sentences(text)]


@pytest.mark.parametrize(
    ("voice", "changes"),
    [
        *((voice, {}) for voice in TEXTS),
        ("en-us", {"vowel_clusters": [["a", "ɪ"], ["ɔ", "ɪ"], ["a", "ʊ"]]}),
        ("de", {"phoneme_type": "text"}),
    ],
)
def test_a_pretrained_voice_gets_the_ids_that_piper_gives_it(tmp_path, voice, changes):
    tokenizer = untuned_task(str(copy_sample(tmp_path, espeak={"voice": voice}, **changes))).tokens
    config = piper.PiperConfig.from_dict(json.loads((tmp_path / "config.json").read_text()))
    theirs = piper.PiperVoice(None, config)
    is_text = "phoneme_type" in changes
    for text in ["schöne grüße, façade."] if is_text else TEXTS[voice]:
        assert ids_of(tokenizer, text) == list(map(theirs.phonemes_to_ids, theirs.phonemize(text)))


def learned(tmp_path, model, *overrides):
    recipe = runs.write_recipe(
        tmp_path, f"extends: tts/{model}_small\ndata: {{train: train.jsonl}}"
    )
    recipe = load_recipe(str(recipe), overrides)
    utterances = open_splits(recipe.data)["train"].utterances
    return spec_for(TtsTask, recipe.model).tokenizer.learn(recipe, utterances)


def test_fastspeech2_reads_a_letter_with_its_marks_and_does_without_a_new_mark(tmp_path):
    tokenizer = learned(tmp_path, "fastspeech2", "data.text=espeak", "data.language=en_US")
    assert tokenizer.split("two, six") == ["t", "ˈuː", ",", "<space>", "s", "ˈɪ", "k", "s"]
    assert list(tokenizer.sentences("[[tʲˈuː]]")) == [["t", "ˈuː"]]


def test_a_new_vits_lays_out_any_kind_of_text_as_piper_does(tmp_path):
    tokenizer = learned(tmp_path, "vits", "data.text=characters")
    (ids,) = ids_of(tokenizer, "Six")
    assert "".join(tokenizer.symbols[number] for number in ids) == "^_s_i_x_$"


@pytest.mark.parametrize(
    ("language", "message"), [("null", "needs a language"), ("xx", "has no voice 'xx'")]
)
def test_a_missing_or_unknown_language_is_refused(tmp_path, language, message):
    with pytest.raises(InputError, match=message):
        learned(tmp_path, "fastspeech2", "data.text=espeak", f"data.language={language}")


def test_an_abbreviation_makes_no_pause_and_an_ellipsis_a_full_one():
    def read(text):
        return espeak.phonemize(text, "en-us")

    assert read("Dr. Miller is here.") == [" ".join(read("Doctor") + read("Miller is here."))]
    assert len(read("Mr. and Mrs. Jones came too.")) == 1
    assert read("Wait... what") == read("Wait.") + read("what")


@pytest.mark.parametrize("phone_set", ["standard", "paddlespeech"])
def test_one_voice_reads_mandarin_with_english_words(tmp_path, phone_set):
    tokenizer = mandarin([], tmp_path, phone_set)
    phones = tokenizer.split("我买iPhone和KFC的coffee")
    assert " ".join(phones).endswith("m ai3 AY1 F OW2 N h e2 K EY1 EH1 F S IY1 d e5 K AA1 F IY0")
    assert mandarin(phones, tmp_path, phone_set).split("的coffee") == phones[-6:]


def test_a_voice_that_has_learned_english_as_letters_keeps_them(tmp_path):
    assert mandarin(["h", "ao3", "k"], tmp_path).split("好OK") == ["h", "ao3", "o", "k"]


def mandarin(symbols, tmp_path, phone_set="standard"):
    keys = f"data: {{train: train.jsonl, text: mandarin, phone_set: {phone_set}}}"
    recipe = runs.write_recipe(tmp_path, f"extends: tts/fastspeech2_small\n{keys}")
    return PhonemeTokenizer(symbols, load_recipe(str(recipe)), "")


def test_usual_language_codes_find_their_voice():
    assert [espeak.voice_name(code) for code in ("zh_CN", "de-AT", "pt_BR")] == [
        "cmn",
        "de",
        "pt-br",
    ]


def test_an_endless_sentence_is_cut_and_a_control_character_loses_nothing():
    pieces = espeak.phonemize("one two, " * 200, "en-us")
    assert max(map(len, pieces)) <= 600
    assert "".join(pieces).count("tˈuː") == 200
    assert espeak.phonemize("one\0two", "en-us") == espeak.phonemize("one two", "en-us")


@given(st.text("ˈˌatʲː\u0303 ,"))
def test_joining_marks_keeps_every_phoneme_and_every_space(phonemes):
    symbols = espeak.join_marks(phonemes)
    assert "".join(symbols) == phonemes
    assert symbols.count(" ") == phonemes.count(" ")
