"""A recipe may give each source, and each named set, the language of its rows."""

import pytest

from paddlespeech_ckpt.checkpoint.run_folder import RunFolder
from paddlespeech_ckpt.errors import InputError
from paddlespeech_ckpt.job.preparation import read_splits
from paddlespeech_ckpt.recipe.loading import load_recipe
from tests.support import runs, shards

RECIPE = """\
extends: asr/whisper
model: {pretrained: whisper_sample}
data:
  workers: 1
  train:
    - {source: mixed.jsonl, language: no}
    - {source: test-shards, language: en, weight: 0.5}
  dev: {new: {source: dev.jsonl, language: no}, plain: test.jsonl}
"""


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    path = runs.write_recipe(tmp_path_factory.mktemp("languages"), RECIPE)
    first, second = runs.sample_rows("train", 2)
    runs.write_jsonl(path.parent / "mixed.jsonl", [first, second | {"language": "de"}])
    shards.pack_sample(path.parent, 2, "test")
    return path


def test_rows_that_name_no_language_get_their_sources(recipe, out):
    resolved = recipe.with_name("resolved.yaml")
    resolved.write_text(load_recipe(str(recipe), []).as_yaml())
    splits = read_splits(load_recipe(str(resolved), []), RunFolder(out), None)
    assert sorted(utterance.language for utterance in splits.mixture) == ["de", "en", "en", "no"]
    assert [u.language for u in splits.by_name["dev"].utterances] == [*["no"] * 3, None, None]


def test_one_language_for_the_model_must_not_override_a_sources(recipe, out):
    with pytest.raises(InputError, match=r"model\.language: .*test-shards\) has the language en"):
        read_splits(load_recipe(str(recipe), ["model.language=no"]), RunFolder(out), None)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("data.dev={a: {source: a.jsonl, weight: 2}}", "write each set as"),
        ("data.test={source: a.jsonl, language: es}", "give the set a name"),
        ("data.train=[{source: a.jsonl, language: 7}]", "write a language code"),
    ],
)
def test_wrong_forms_are_refused(recipe, override, message):
    with pytest.raises(InputError, match=message):
        load_recipe(str(recipe), [override])
