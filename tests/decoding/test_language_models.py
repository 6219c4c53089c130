"""`decode.lm` and `decode.hotwords`, from the recipe's keys to the text, without a network."""

import gzip
import itertools
import json
import tracemalloc

import numpy as np
import pytest

from paddlespeech_ckpt.decoding import ngram
from paddlespeech_ckpt.decoding.search import Search
from paddlespeech_ckpt.errors import InputError
from paddlespeech_ckpt.recipe.loading import CONFIG, load_recipe, stored_recipe
from paddlespeech_ckpt.text import scoring
from paddlespeech_ckpt.tokenizers.table import Tokenizer, with_special_symbols

DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
TOKENS = Tokenizer(with_special_symbols(Tokenizer(()).split(" ".join(DIGITS))))
# It lacks two, eight and nine.
SEVEN_DIGITS = "\n".join(
    ["\\data\\", "ngram 1=10", "", "\\1-grams:", "-6\t<unk>", "-99\t<s>", "-0.9\t</s>"]
    + [f"-0.9\t{word}" for word in DIGITS if word not in ("two", "eight", "nine")]
    + ["", "\\end\\", ""]
)


def recipe_with(*keys):
    return load_recipe("sample/asr", [f"decode.{key}" for key in keys])


def search_with(*keys, texts=(), tokens=TOKENS):
    recipe = recipe_with(*keys)
    return Search(recipe, tokens, recipe.decode.decoding_files(texts, recipe.data.unicode_form))


def stored_search(folder, *keys):
    """The search of a bundle that was written with `keys`, as a function, and its files."""
    recipe = recipe_with(*keys)
    files = recipe.decode.decoding_files((), 2) | {CONFIG: recipe.as_yaml().encode()}
    return lambda: Search(stored_recipe(files, folder), TOKENS, files), files


def heard(text, rng=None):
    """A network's output for `text`: a frame for each letter, and a blank after it.

    As in real networks, a space is less certain than a letter. `rng` adds noise.
    """
    logits = np.full((2 * len(text), len(TOKENS)), -14.0)
    logits[1::2, 0] = 0
    for at, token in enumerate(TOKENS.encode(text)):
        logits[2 * at, [token, 0]] = 0, -2 if text[at] == " " else -5
        if rng and text[at] != " ":
            logits[2 * at, rng.integers(3, len(TOKENS) - 1)] += rng.normal(10, 2.5)
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


def text_of(search, table):
    return TOKENS.decode(search(table)[0].tokens)


@pytest.mark.parametrize("name", ["lm.arpa", "lm.arpa.gz"])
def test_unknown_words_keep_their_spaces(tmp_path, name):
    content = SEVEN_DIGITS.encode()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    search = search_with(f"lm={tmp_path / name}")
    for text in ("eight two eight", "eight nine nine zero eight eight", "five eight two five"):
        assert text_of(search, heard(text)) == text


def test_a_model_of_the_training_text_helps_although_a_fifth_of_the_words_are_new():
    rng = np.random.default_rng(0)
    train = [" ".join(rng.choice(DIGITS[:8], 5)) for _ in range(200)]
    references = [" ".join(words) for words in rng.permutation(DIGITS * 12).reshape(-1, 5)]
    tables = [heard(text, rng) for text in references]
    plain, with_lm = (
        scoring.assess(references, [text_of(search, table) for table in tables], [])
        for search in (
            search_with("method=beam", "beam_size=8"),
            search_with("lm=train", "beam_size=8", texts=train),
        )
    )
    assert with_lm["wer"] < plain["wer"]
    assert with_lm["deletions"] <= plain["deletions"]


def test_with_a_word_list_or_word_tokens_an_unknown_word_costs_what_the_model_says(tmp_path):
    (lm := tmp_path / "lm.arpa").write_text(SEVEN_DIGITS)
    expected = pytest.approx(0.5 * (-6 - 0.9) * np.log(10))
    listed = search_with(f"lm={lm}", "words=train", texts=DIGITS)
    assert listed(heard("eight"))[0].words == expected
    whole_words = Tokenizer(with_special_symbols([" eight", " one"]))
    table = np.log(np.eye(len(whole_words))[[whole_words.ids[" eight"]]] + 1e-12)
    assert search_with(f"lm={lm}", tokens=whole_words)(table)[0].words == expected


def test_a_large_model_is_stored_packed_and_opens_without_a_copy(tmp_path):
    words = DIGITS + ["".join(letters) for letters in itertools.product("efghino", repeat=3)]
    lines = ["\\1-grams:", *(f"-2\t{word}\t-0.5" for word in words), "\\2-grams:"]
    lines += [f"-{len(a) / len(b):.6f}\t{a} {b}" for a in words for b in words]
    (path := tmp_path / "lm.arpa").write_text("\n".join([*lines, "\\end\\"]))
    reopen, files = stored_search(tmp_path, f"lm={path}")
    path.unlink()
    assert sum(map(len, files.values())) < 16.1 * len(lines)

    tracemalloc.start()
    search = reopen()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 4 * len(lines)
    expected = 0.5 * np.log(10) * (-2 - 3 / 5 - 0.5 - 10)
    assert search(heard("one seven"))[0].words == pytest.approx(expected)

    files[ngram.HEADER] = json.dumps({"format_version": 2}).encode()
    with pytest.raises(InputError, match="Upgrade"):
        reopen()


def test_hotwords_come_from_a_list_or_from_a_file_that_the_bundle_carries(tmp_path):
    table = np.logaddexp(heard("one nine six") - 0.4, heard("one nino six") - 1.1)
    (path := tmp_path / "names.txt").write_text("nino six\n\nzorro\n")
    reopen, _ = stored_search(tmp_path, f"hotwords={path}")
    path.unlink()
    assert text_of(search_with("method=beam"), table) == "one nine six"
    assert text_of(search_with("hotwords=[nino five]"), table) == "one nine six"
    for search in (
        reopen(),
        stored_search(tmp_path, "hotwords=[nino]")[0](),
        search_with("hotwords=[nino]", "words=train", texts=DIGITS),
    ):
        assert text_of(search, table) == "one nino six"


def test_a_hotword_that_the_tokens_cannot_spell_is_refused():
    with pytest.raises(InputError, match=r"decode\.hotwords.*cannot spell Nino\."):
        search_with("hotwords=[nine, Nino]")
