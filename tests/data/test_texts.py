import pytest

from paddlespeech_ckpt import InputError
from paddlespeech_ckpt.cli.analysis.data_check import check_source
from paddlespeech_ckpt.data.texts import normalise_listing
from paddlespeech_ckpt.data.utterance import Utterance
from paddlespeech_ckpt.recipe.loading import load_recipe
from paddlespeech_ckpt.tokenizers.phonemes import PhonemeTokenizer
from paddlespeech_ckpt.tokenizers.subwords import LearnedTokenizer, SubwordTokenizer, train_subwords
from paddlespeech_ckpt.tokenizers.table import TOKENS, with_special_symbols, write_table
from tests.support import runs
from tests.support.processes import cli


@pytest.fixture
def manifest(tmp_path):
    def write(*texts, name="m", **columns):
        rows = zip(runs.sample_rows("train", len(texts)), texts, strict=True)
        rows = [row | {"text": text} | columns for row, text in rows]
        return runs.write_jsonl(tmp_path / f"{name}.jsonl", rows)

    return write


def check(source, recipe, *overrides):
    return check_source(source, recipe, ["data.workers=1", *overrides]).task


@pytest.mark.parametrize("kind", ["characters", "sentencepiece", "words"])
def test_a_tag_is_one_token_also_after_loading(manifest, kind):
    source = manifest("[noise] five two", "two <unk> five <blank>")
    task = check(source, "sample/asr", f"data.tokens={kind}")
    loaded = task.model_spec.tokenizer.load(task.recipe, task.tokens.files())
    assert loaded.symbols == task.tokens.symbols
    assert len(loaded.encode("[noise]")) == 1
    assert loaded.encode("<unk>") == loaded.encode("<blank>") == [loaded.unknown]
    assert loaded.decode(loaded.encode("five [noise] two")) == "five [noise] two"


@pytest.mark.parametrize("kind", ["characters", "sentencepiece", "voice"])
def test_a_table_with_brackets_and_no_tags_spells_them(kind):
    recipe = load_recipe("sample/tts" if kind == "voice" else "sample/asr")
    files = {TOKENS: write_table(with_special_symbols(["[", "a", "]", "<space>"]))}
    if kind == "sentencepiece":
        files = SubwordTokenizer(train_subwords(["[a] a"], 20)).files()
    tokens = (PhonemeTokenizer if kind == "voice" else LearnedTokenizer).load(recipe, files)
    assert tokens.decode(tokens.encode("a [a]")) == "a [a]"
    assert tokens.encode("<unk>") == [tokens.unknown]


def test_nfkc_applies_to_texts_speakers_and_phones():
    utterance = Utterance("a", "a.wav", "น้ำ", "nº", extra={"phones": ["tʰ"]})
    normalise_listing(load_recipe(None, ["data.unicode_form=NFKC"]).data, "m", [utterance])
    assert utterance == Utterance("a", "a.wav", "น้\u0e4d\u0e32", "no", extra={"phones": ["th"]})


def test_a_turkish_voice_has_turkish_letters(manifest, caplog):
    task = check(manifest("IŞIK İyi"), "sample/tts")
    assert task.tokens.symbols[2:-1] == ["<space>", *"ikyış"]
    assert "Set data.language" in caplog.text
    assert check(manifest("IRMAK"), "sample/tts", "data.language=tr").tokens.split("I") == ["ı"]


def test_numbers_follow_the_row_s_language(manifest):
    steps = "data.normalise=[numbers]", "data.columns={text: text}"
    source = manifest("2", language="de")
    assert (
        check_source(source, None, [*steps, "data.language=en"]).split.utterances[0].text == "zwei"
    )
    with pytest.raises(InputError, match=r"m\.jsonl:1: .*data\.language"):
        check(manifest("2"), None, *steps)


@pytest.mark.parametrize(
    ("train", "dev", "override", "warning"),
    [
        ("one", "ONE!", "tokens=characters", "Try --set 'data.normalise=[lower, punctuation]'"),
        ("one", "one ten", "tokens=words", "about 50.0% of its words are not in the vocabulary"),
        ("...", "one", "tokens=characters", "only punctuation, such as '...'"),
        ("[noise].", "one", "normalise=[tags, punctuation]", "only punctuation or tags"),
    ],
)
def test_texts_that_would_mislead_are_reported(manifest, caplog, train, dev, override, warning):
    dev = manifest(dev, name="dev")
    check(manifest("one two", train), "sample/asr", f"data.dev={dev}", f"data.{override}")
    assert warning in caplog.text


def test_plain_texts_get_no_warning(manifest, caplog):
    check(manifest("one two"), "sample/asr", f"data.dev={manifest('two', name='dev')}")
    assert "token" not in caplog.text
    assert "punctuation" not in caplog.text


def test_evaluate_warns_and_takes_the_steps_that_it_suggests(unbroken, manifest):
    arguments = ("evaluate", unbroken(), manifest("[noise] ONE <unk>"), "--json")
    assert "data.normalise=[lower, tags]" in cli(*arguments).expect(0).stderr
    cured = cli(*arguments, "--set", "data.normalise=[lower, tags]").expect(0)
    assert "data.normalise" not in cured.stderr
    assert '"words": 1,' in cured.stdout


def test_a_dev_set_is_checked_against_the_tokens_of_the_training_set(recipe, tmp_path, caplog):
    rows = [row | {"text": "one q"} for row in runs.sample_rows("dev", 2)]
    dev = runs.write_jsonl(tmp_path / "dev.jsonl", rows)
    check_source(dev, str(recipe), [f"data.dev={dev}"])
    assert "it has no token for 'q'" in caplog.text
