from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from paddlespeech_ckpt.config.document import flatten
from paddlespeech_ckpt.config.rules import OnResume, rule_for
from paddlespeech_ckpt.config.section import Interval
from paddlespeech_ckpt.errors import InputError
from paddlespeech_ckpt.recipe import catalogue as catalog
from paddlespeech_ckpt.recipe.loading import load_recipe

CLEAN = "# 配方\nextends: sample/asr\noptimizer:\n  lr: 1e-3\ntrain:\n  stop: 3 epochs\n"


@pytest.fixture
def load(tmp_path):
    def load(content, *overrides):
        path = tmp_path / "my.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_recipe(str(path), overrides)

    return load


def test_later_layers_win_and_the_rest_is_inherited(load):
    recipe = load(CLEAN, "train.stop=7 steps", "data.speeds=[1.0]", "data.spec_augment=null")
    assert recipe.optimizer.lr == 0.001
    assert recipe.train.stop == Interval(7, "step")
    assert (recipe.data.speeds, recipe.data.spec_augment, recipe.data.corpus) == (
        (1.0,),
        None,
        "sample",
    )


def test_a_path_is_relative_to_the_file_or_the_shell_that_gives_it(tmp_path, monkeypatch):
    (tmp_path / "base").mkdir()
    (tmp_path / "base/a.yaml").write_text("data: {train: t.jsonl, dev: 'sub\\d.jsonl'}")
    (tmp_path / "b.yaml").write_text("extends: base/a.yaml")
    monkeypatch.chdir("/")
    data = load_recipe(str(tmp_path / "b.yaml"), ["data.test=x.jsonl"]).data
    assert (data.train, data.dev) == (tmp_path / "base/t.jsonl", tmp_path / "base/sub/d.jsonl")
    assert data.test == Path("/x.jsonl")


def test_another_variant_drops_only_the_inherited_keys_it_lacks(load):
    model = load("extends: sample/asr\nmodel: {name: conformer}").model
    assert (model.name, model.layers) == ("conformer", 2)
    with pytest.raises(InputError, match=r"model\.hidden: unknown key"):
        load("extends: sample/asr\nmodel: {name: conformer, hidden: 3}")


@pytest.mark.parametrize(
    "untidy",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "  \n\n"),
        CLEAN.replace("1e-3", "'0.001'").replace("3 epochs", "'3  Epochs '"),
        CLEAN.replace("lr: 1e-3", "<<: {lr: 1.0E-3}"),
        f"---\n{CLEAN}data:\n",
    ],
)
def test_untidy_yaml_gives_the_clean_recipe(load, untidy):
    assert dict(load(untidy)) == dict(load(CLEAN))


@pytest.mark.parametrize(
    ("content", "line", "name"),
    [
        (CLEAN.replace("extends: ", "extends:\u00a0"), 2, "no-break space"),
        (CLEAN.replace("  lr", "\u00a0\u00a0lr"), 4, "no-break space"),
        (CLEAN.replace("  lr", "\u3000lr"), 4, "ideographic space"),
        (CLEAN.replace("lr: ", "lr:\u202f"), 4, "narrow no-break space"),
        (CLEAN.replace("lr: ", "lr: \u00a0"), 4, "no-break space"),
        (CLEAN.replace("1e-3", "1e-3\u00a0# 学习率"), 4, "no-break space"),
        (CLEAN.replace("1e-3\n", "1e-3\n\u00a0\n"), 5, "no-break space"),
        (CLEAN.replace("1e-3\n", "1e-3\n    \u00a0\n"), 5, "no-break space"),
        (CLEAN.replace("train:", "train:\u00a0"), 5, "no-break space"),
        (CLEAN.replace("train", "tr\u200bain"), 5, "zero width space"),
        (CLEAN.replace("sample/", "sample/\u200b"), 2, "zero width space"),
        (CLEAN.replace("stop: ", "stop\uff1a"), 6, "fullwidth colon"),
        ("data: {train\uff1a数据.jsonl}", 1, "fullwidth colon"),
        ("data: {speeds: [0.9\uff0c1.1]}", 1, "fullwidth comma"),
        ("data:\n  train:\n  - source:\u00a0数据.jsonl", 3, "no-break space"),
    ],
)
def test_a_character_that_only_looks_like_yaml_is_named(load, content, line, name):
    with pytest.raises(InputError, match=rf"my\.yaml:{line}: YAML takes the {name} \(U\+"):
        load(content)


@pytest.mark.parametrize("name", ["我的\u3000数据\uff1a一", "my\u00a0data", "take\uff1a一"])
def test_such_a_character_inside_a_value_or_a_comment_is_text(load, name):
    recipe = load(f"#\u00a0注\uff1a\ndata:\n  train:\n  - {name}\n  dev: {name}")
    assert recipe.data.dev.name == recipe.data.train[0].source.name == name


BOMB = "a: &a [1,1,1,1,1,1,1,1,1]\n" + "".join(
    f"{new}: &{new} [{','.join([f'*{old}'] * 9)}]\n"
    for old, new in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            CLEAN.replace("lr:", "lrr:"),
            r"my\.yaml:4: optimizer\.lrr: unknown key\. Did you mean 'lr'",
        ),
        (
            CLEAN.replace("train:", "trian:"),
            r"my\.yaml:5: trian: unknown key\. Did you mean 'train'",
        ),
        ("data:\n  spec_augment:\n    time_mask: 1", r"yaml:3: .*Did you mean 'time_masks'"),
        (
            CLEAN.replace("3 epochs", "3"),
            r"my\.yaml:6: train\.stop: 3 will not do: write a number and a unit",
        ),
        (CLEAN.replace("1e-3", "-1"), r"my\.yaml:4: optimizer\.lr: .*greater than 0"),
        (CLEAN.replace("1e-3", "yes"), "write a number"),
        (CLEAN.replace("1e-3", ".nan"), "finite"),
        ("optimizer: {name: adm}", "Did you mean 'adam'"),
        ("optimizer: adam", "expected 'key: value' lines"),
        ("optimizer: {learning_rate: 1}", r"Did you mean 'optimizer\.lr'"),
        ("lr: 1", r"Did you mean 'optimizer\.lr'"),
        ("train: {epochs: 3}", r"Did you mean 'train\.stop'"),
        ("optimizer: {nesterov_rate: 1}", r"unknown key\. Choose from"),
        ("task: ars", "Did you mean 'asr'"),
        ("task: no_such.module:Task", "cannot import no_such.module"),
        ("task: os:getcwd", "derived from"),
        ("decode: {method: rescore}", "only a Conformer"),
        ("model: {name: conformer, width: 10}", "multiple of twice the heads"),
        (CLEAN.replace("  lr", "\tlr"), r"my\.yaml:4: YAML does not allow tabs"),
        (CLEAN + "train: {}", r"my\.yaml:7: the key 'train' is repeated from line 5"),
        ("extends: my.yaml", r"cycle: my\.yaml -> my\.yaml"),
        (
            "extends: asr/deepspeech2_smal",
            "yaml:1: extends: .*Did you mean 'asr/deepspeech2_small'",
        ),
        ("seed: !!python/object/apply:os.getpid []", "is not allowed"),
        (CLEAN.encode("gbk"), r"my\.yaml:1: this is not utf-8 text\. Save it as UTF-8"),
        ('data: {test: "data\\01.jsonl"}', "single quotes"),
        ("", "a recipe is a list"),
        pytest.param("a: " + "[" * 50_000, "levels deep", id="deep"),
        ("a: &a [*a]", "levels deep"),
        pytest.param(BOMB, "aliases expanded", id="aliases"),
        pytest.param("#\n" * 600_000, "over 1,000,000 characters", id="large"),
    ],
)
def test_a_mistake_gets_its_place_its_cause_and_its_cure(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content)


@pytest.mark.parametrize("name", catalog.builtin("recipes"))
def test_a_built_in_recipe_printed_in_full_reads_back_the_same(load, name, monkeypatch):
    # A recipe that names a voice of Piper would download it for its sizes.
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    recipe = load_recipe(name)
    assert dict(load(recipe.as_yaml())) == dict(recipe)
    assert "extends" not in yaml.safe_load(recipe.as_yaml())


@pytest.mark.parametrize("name", catalog.builtin("recipes"))
def test_every_models_dropout_can_change_on_resume(name, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    recipe = load_recipe(name)
    keys = [key for key, _ in flatten(recipe.as_dict()) if key.endswith("dropout")]
    assert not [key for key in keys if rule_for(recipe, key, OnResume.APPLY) is OnResume.REFUSE]


def test_a_config_in_place_of_a_recipe_is_told_to_be_extended():
    with pytest.raises(InputError, match=r"'asr/wav2vec2' is a config.*'extends: asr/wav2vec2'"):
        load_recipe("asr/wav2vec2")


FRAGMENTS = [
    "data",
    "train",
    "model",
    "extends",
    "task",
    "stop",
    "name",
    "speeds",
    "cache",
    "encoding",
]
FRAGMENTS += [
    ": ",
    "\n",
    "  ",
    "{",
    "}",
    "[",
    "]",
    "- ",
    "&a ",
    "*a",
    "<<",
    "!!int ",
    "!!map ",
    "1e9",
    '"\\0"',
    "~",
    "0x",
    ", ",
]


@given(st.binary() | st.lists(st.sampled_from(FRAGMENTS), max_size=14).map("".join))
def test_any_bytes_give_a_recipe_or_our_own_error(load, content):
    try:
        assert load(content).seed >= 0
    except InputError as error:
        message = str(error)
        assert "my.yaml" in message
