"""Opening, fine-tuning and translating PaddleSpeech's models, with U2 as the example."""

import json
import pickle
import shutil

import numpy as np
import pytest
import yaml

from paddlespeech_ckpt import InputError, load_model
from paddlespeech_ckpt.inference.bundle import open_model, read_bundle
from paddlespeech_ckpt.inference.usable import for_inference
from paddlespeech_ckpt.pretrained.paddlespeech.source import PaddleSpeechSource
from paddlespeech_ckpt.recipe.loading import load_recipe
from paddlespeech_ckpt.recipe.paddlespeech_yaml import translate
from tests.support import runs, u2_releases
from tests.support.processes import cli
from tests.support.u2_releases import LETTERS, MEAN, PREPROCESS, TINY

FINE_TUNING = """\
extends: asr/u2
model: {pretrained: example.tar.gz}
data: {train: train.jsonl, dev: dev.jsonl, batch_seconds: 8, workers: 1}
train: {stop: 2 steps, freeze: [output, decoder.embedding], score_untuned: []}
decode: {method: greedy}
"""


def write_model(root, values=TINY, symbols=LETTERS):
    weights = u2_releases.tiny_weights(len(symbols))
    checkpoints = u2_releases.write_example(root, values, symbols)
    (checkpoints / "avg_2.pdparams").write_bytes(pickle.dumps(weights))
    return root


@pytest.fixture
def example(tmp_path):
    return write_model(tmp_path / "example")


def test_every_way_to_name_a_model_gives_its_weights_tokens_and_statistics(example):
    experiment = example / "exp/conformer"
    (experiment / "checkpoints/30.pdparams").write_bytes(b"An average is preferred.")
    expected = u2_releases.tiny_weights(len(LETTERS))["ctc.ctc_lo.weight"]

    def check(path):
        task, network = open_model(path, "cpu")
        np.testing.assert_array_equal(network.output.weight, expected)
        assert task.tokens.symbols == LETTERS
        np.testing.assert_allclose(task.normalise(MEAN + 4), 1, rtol=1e-5)

    for path in (example, experiment, experiment / "checkpoints/avg_2.pdparams"):
        check(path)
    check(u2_releases.pack(example))
    shutil.make_archive(example, "zip", example.parent, example.name)  # with a folder around it
    check(example.with_suffix(".zip"))


def test_a_release_may_hold_everything_in_its_yaml(example):
    sums = json.loads((example / "data/mean_std.json").read_text())
    steps = [PREPROCESS["process"][0], {"type": "cmvn_json", "cmvn_path": sums}]
    inline = {"vocab_filepath": LETTERS, "preprocess_config": {"process": steps}}
    (example / "model.yaml").write_text(yaml.safe_dump(TINY | inline | {"unit_type": "word"}))
    shutil.rmtree(example / "data")
    task, _ = open_model(example, "cpu")
    np.testing.assert_allclose(task.normalise(MEAN + 4), 1, rtol=1e-5)
    assert task.tokens.encode("b a zebra") == [4, 3, 1]
    assert task.tokens.decode([4, 3]) == "b a"


def test_a_normalisation_that_we_lack_is_refused(example):
    steps = [PREPROCESS["process"][0], {"type": "utterance_cmvn"}]
    values = TINY | {"preprocess_config": {"process": steps}}
    (example / "model.yaml").write_text(yaml.safe_dump(values))
    with pytest.raises(InputError, match="utterance_cmvn, which is not supported"):
        open_model(example, "cpu")


def test_an_experiment_has_its_own_yaml_beside_a_releases(example):
    (example / "model.yaml").write_text(yaml.safe_dump(TINY))
    assert PaddleSpeechSource(str(example)).config_file.name == "model.yaml"
    assert PaddleSpeechSource(str(example / "exp/conformer")).config_file.name == "conformer.yaml"


def test_an_archive_cannot_name_a_file_outside_it(example, tmp_path):
    (outside := tmp_path / "vocab.txt").write_text("of another model")
    assert PaddleSpeechSource(str(example)).find(str(outside)) == outside
    source = PaddleSpeechSource(str(u2_releases.pack(example)))
    assert source.find(str(outside)).read_text().split() == LETTERS


def test_the_latest_checkpoint_goes_by_number(example):
    checkpoints = example / "exp/conformer/checkpoints"
    (checkpoints / "avg_2.pdparams").rename(checkpoints / "10.pdparams")
    (checkpoints / "9.pdparams").touch()
    assert PaddleSpeechSource(str(example)).weights_file.name == "10.pdparams"


def test_fine_tuning_extends_the_tokens_and_resumes_without_the_archive(tmp_path, out):
    old = [symbol for symbol in LETTERS if symbol not in ("e", "o")]
    recipe = runs.write_recipe(tmp_path, FINE_TUNING)
    archive = u2_releases.pack(write_model(tmp_path / "example", symbols=old))
    runs.train(recipe, out).expect(0)
    archive.unlink()
    runs.train(recipe, out, "train.stop=3 steps").expect(0)

    task, network = open_model(out, "cpu")
    assert task.tokens.symbols == [*old[:-1], "e", "o", "<eos>"]
    np.testing.assert_allclose(task.normalise(MEAN + 4), 1, rtol=1e-5)
    weights, kept = u2_releases.tiny_weights(len(old)), [task.tokens.ids[s] for s in old]
    np.testing.assert_array_equal(network.output.bias.numpy()[kept], weights["ctc.ctc_lo.bias"])
    embedding = network.decoder.embedding.weight.numpy()
    np.testing.assert_array_equal(embedding[kept], weights["decoder.embed.0.weight"])


@pytest.mark.parametrize("method", ["greedy", "beam", "rescore", "attention"])
def test_every_method_times_its_words_even_for_nonsense(example, method):
    task, network = open_model(example, "cpu", overrides=[f"decode.method={method}"])
    # The decoder then repeats one letter more often than CTC has frames for.
    network.decoder.output.bias.set_value(50 * np.eye(len(LETTERS), dtype="float32")[3])
    (heard,) = for_inference(task, network).transcribe_all([runs.SAMPLE / "audio/test_000.ogg"])
    assert heard.text
    assert [word.word for word in heard.words] == heard.text.split()
    assert all(0 <= word.start <= word.end for word in heard.words)


def test_evaluate_takes_an_archive(example, recipe):
    ended = cli("evaluate", u2_releases.pack(example), recipe.parent / "test.jsonl").expect(0)
    assert "wer" in ended.stdout.lower()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (TINY | {"encoder": "transformer"}, "'PaddleSpeech U2 Transformer', which is not supp"),
        ({"rnn_layer_size": 1024}, "'PaddleSpeech DeepSpeech2', which is not supported"),
        ({"generator_params": {"aux_context_window": 2}}, "Parallel WaveGAN', which is not supp"),
        (u2_releases.config(input_layer="conv2d6"), "encoder_conf.input_layer is conv2d6"),
        (u2_releases.config(width=16, layers=1), "do not fit its model.yaml"),
        (TINY | {"vocab_filepath": "data/units.txt"}, "has no data/units.txt"),
        (TINY | {"cmvn_file": "conf/preprocess.yaml"}, "does not have mean_stat"),
    ],
)
def test_a_model_that_cannot_be_used_says_why(example, values, message):
    (example / "model.yaml").write_text(yaml.safe_dump(values))
    with pytest.raises(InputError, match=message):
        load_model(example)


def test_damaged_and_incomplete_models_are_named(example):
    with pytest.raises(InputError, match=r"name it in model\.pretrained"):
        read_bundle(example)
    archive = u2_releases.pack(example)
    archive.write_bytes(archive.read_bytes()[:-99])
    with pytest.raises(InputError, match="not a sound tar archive"):
        load_model(archive)
    (example / "exp/conformer/checkpoints/avg_2.pdparams").write_bytes(b"cos\nsystem\n.")
    with pytest.raises(InputError, match=r"avg_2\.pdparams cannot be read"):
        load_model(example)
    for path in (example / "model.yaml", *example.glob("conf/*former.yaml")):
        path.unlink()
    with pytest.raises(InputError, match="no YAML file"):
        load_model(example)


def test_its_yaml_becomes_a_recipe_with_a_list_of_what_is_left(example, tmp_path):
    theirs = example / "conf/conformer.yaml"
    printed = cli("recipes", theirs, "--set", "seed=3").expect(0).stdout
    (ours := tmp_path / "ours.yaml").write_text(printed)
    recipe = load_recipe(str(ours))
    assert (recipe.model.width, recipe.model.streaming, recipe.seed) == (8, True, 3)
    assert (recipe.train.microbatches, str(recipe.train.stop)) == (8, "150 epochs")
    assert recipe.data.train == example / "data/manifest.train"
    left = [line[4:].partition(":")[0] for line in printed.splitlines() if line.startswith("#  ")]
    assert sorted(left) == [
        *("batch_size", "cmvn_json.cmvn_path", "fbank_kaldi.dither"),
        *("time_warp.max_time_warp", "time_warp.mode", "vocab_filepath"),
    ]
    assert translate(ours) is None
    with pytest.raises(InputError, match="prints our equivalent"):
        load_recipe(str(theirs))
    with pytest.raises(InputError, match="U2 Transformer', which is not supported"):
        translate(example / "conf/transformer.yaml")


def test_its_files_for_decoding_and_features_are_translated_too(example):
    (decode := example / "decode.yaml").write_text(
        "{decoding_method: attention_rescoring, ctc_weight: 0.25, decoding_chunk_size: 16}"
    )
    expected = {"method": "rescore", "attention_weight": 0.8, "chunk_size": 16}
    assert yaml.safe_load(translate(decode))["decode"] == expected
    data = yaml.safe_load(translate(example / "conf/preprocess.yaml"))["data"]
    assert (data["mel_bins"], data["spec_augment"]["freq_width"]) == (80, 30)
