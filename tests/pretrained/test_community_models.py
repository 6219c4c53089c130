"""Adapters and older tokenizer files, without PyTorch. test_peft_oracle.py has the real ones."""

import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from paddlespeech_ckpt import InputError, load_model
from paddlespeech_ckpt.export.peft import export_adapter
from paddlespeech_ckpt.inference.pretrained_models import untuned_task
from paddlespeech_ckpt.models.whisper.sample import write_sample
from paddlespeech_ckpt.pretrained.settings import open_named
from tests.support import device, runs
from tests.support.processes import cli

QUERY = "model.encoder.layers.0.self_attn.q_proj"
DOWN = np.random.default_rng(0).normal(size=(2, 16)).astype(np.float32)
UP = np.random.default_rng(1).normal(size=(16, 2)).astype(np.float32)
FACTORS = {f"{QUERY}.lora_A.weight": DOWN, f"{QUERY}.lora_B.weight": UP}
CLIP = runs.SAMPLE / "audio/test_000.ogg"


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    write_sample(folder := tmp_path_factory.mktemp("whisper"))
    return folder


def write_adapter(folder, base, tensors=FACTORS, **keys):
    config = {"peft_type": "LORA", "base_model_name_or_path": str(base), "r": 2, "lora_alpha": 6}
    (folder / "adapter_config.json").write_text(json.dumps(config | keys))
    named = {f"base_model.model.{name}": array for name, array in tensors.items()}
    save_file(named, folder / "adapter_model.safetensors")
    return str(folder)


def test_an_adapter_opens_as_a_model_with_its_base_beside_it(base, tmp_path):
    adapter = write_adapter(tmp_path, f"../{base.name}")
    expected = load_file(base / "model.safetensors")[f"{QUERY}.weight"] + 3 * UP @ DOWN
    merged = open_named(adapter).read_weights()[f"{QUERY}.weight"]
    np.testing.assert_allclose(merged, expected, atol=1e-5)
    load_model(adapter).transcribe(CLIP)


@pytest.mark.parametrize(
    ("tensors", "keys", "message"),
    [
        (FACTORS, {"peft_type": "ADALORA"}, "peft_type: 'ADALORA'"),
        (FACTORS, {"init_lora_weights": "pissa"}, "init_lora_weights: 'pissa'"),
        (FACTORS, {"layer_replication": [[0, 1]]}, "layer_replication"),
        (FACTORS, {"alpha_pattern": {"(": 1}}, "alpha_pattern"),
        (FACTORS, {"base_model_name_or_path": None}, "names no base model"),
        (FACTORS, {"base_model_name_or_path": "/content/gone"}, "no such folder.*base_model_name"),
        ({}, {}, "it has no tensors"),
        ({f"{QUERY}.lora_A.weight": DOWN}, {}, "do not fit each other"),
        ({f"{QUERY}.lora_B.weight": UP}, {}, "is no update"),
        (FACTORS | {f"{QUERY}.lora_B.weight": UP[:8]}, {}, r"is \[8, 16\] in the adapter"),
        ({n.replace(".0.", ".7."): a for n, a in FACTORS.items()}, {}, "that model has no"),
        ({"proj_out.weight": DOWN}, {}, "here they are one tensor"),
    ],
)
def test_an_adapter_that_cannot_be_merged_is_refused(base, tmp_path, tensors, keys, message):
    with pytest.raises(InputError, match=message):
        load_model(write_adapter(tmp_path, base, tensors, **keys))


def test_an_export_holds_the_update_and_that_of_the_adapter_before_it(base, tmp_path):
    task = untuned_task(write_adapter(tmp_path, base), ["train.lora={rank: 1}"])
    weights = task.from_pretrained(open_named(str(tmp_path)).read_weights())
    weights["decoder.blocks.0.expand.weight"] = weights["decoder.blocks.0.expand.weight"] + 0.01
    export_adapter(task, weights, tmp_path / "out")
    config = json.loads((tmp_path / "out/adapter_config.json").read_text())
    assert config["base_model_name_or_path"] == str(base)
    assert config["target_modules"] == ["model.decoder.layers.0.fc1", QUERY]
    assert config["r"] == 2
    again = task.from_pretrained(open_named(str(tmp_path / "out")).read_weights())
    for name, array in weights.items():
        np.testing.assert_allclose(again[name], array, atol=1e-5)

    weights["decoder.embedding"] = weights["decoder.embedding"] + 0.01
    with pytest.raises(InputError, match=r"embed_tokens\.weight differs"):
        export_adapter(task, weights, tmp_path / "refused")
    with pytest.raises(InputError, match=r"without train\.lora"):
        export_adapter(untuned_task(str(base)), weights, tmp_path / "refused")


def test_whisper_needs_no_tokenizer_json(base, tmp_path):
    folder = shutil.copytree(base, tmp_path / "model")
    description = json.loads((folder / "tokenizer.json").read_text())
    (folder / "tokenizer.json").unlink()
    with pytest.raises(InputError, match=r"neither tokenizer\.json, nor vocab\.json"):
        untuned_task(str(folder))
    added = {token["content"]: token["id"] for token in description["added_tokens"]}
    (folder / "vocab.json").write_text(json.dumps(description["model"]["vocab"]))
    (folder / "merges.txt").write_text("#version: 0.2\n")
    with pytest.raises(InputError, match=r"added_tokens\.json .* lacks"):
        untuned_task(str(folder))
    (folder / "added_tokens.json").write_text(json.dumps(added))
    assert load_model(folder).transcribe(CLIP) == load_model(base).transcribe(CLIP)


@pytest.mark.simulated
def test_weights_that_do_not_fit_the_device_get_one_message(tmp_path):
    write_sample(tmp_path, encoder_ffn_dim=100_000)
    ended = cli("transcribe", tmp_path, CLIP, env=device.environment(megabytes=8))
    assert "out of memory on the model's weights alone" in ended.refusal()
