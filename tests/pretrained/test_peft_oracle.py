"""Files that PyTorch, transformers and PEFT write, and our adapters in PEFT."""

import json
import shutil

import numpy as np
import paddle
import pytest

from paddlespeech_ckpt import InputError
from paddlespeech_ckpt.inference.bundle import open_model
from paddlespeech_ckpt.inference.pretrained_models import untuned_task
from paddlespeech_ckpt.models.table import MODELS
from tests.support import hub, runs
from tests.support.processes import cli

pytestmark = pytest.mark.pretrained
torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
peft = pytest.importorskip("peft")

CLASSES = {
    "whisper": transformers.WhisperForConditionalGeneration,
    "wav2vec2": transformers.Wav2Vec2ForCTC,
}
RNG = np.random.default_rng(0)
FEATURES = RNG.normal(size=(1, 3000, 20)).astype(np.float32)
SAMPLES = RNG.normal(size=(1, 4000)).astype(np.float32)
TOKENS = np.array([[257, 5, 80, 13]])
QV = ["q_proj", "v_proj"]


@pytest.fixture(scope="module")
def bases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bases")
    for kind in CLASSES:
        MODELS[kind].write_sample_to(folder / kind)
    return folder


def assert_same_logits(kind, path, peer):
    _, network = open_model(path, "cpu")
    peer.eval()
    if kind == "whisper":
        audio = network.encoder(paddle.to_tensor(FEATURES), paddle.to_tensor([3000]))
        ours = network.decoder.logits(network.decoder(paddle.to_tensor(TOKENS), *audio))
        features = torch.tensor(FEATURES).transpose(1, 2)
        theirs = peer(input_features=features, decoder_input_ids=torch.tensor(TOKENS))
    else:
        ours, _ = network(paddle.to_tensor(SAMPLES), paddle.to_tensor([SAMPLES.shape[1]]))
        theirs = peer(input_values=torch.tensor(SAMPLES))
    np.testing.assert_allclose(ours.numpy(), theirs.logits.detach().numpy(), atol=1e-4)


@pytest.mark.parametrize("kind", CLASSES)
@pytest.mark.parametrize("form", ["whole", "bf16 shards", "fp16 before 1.6", "one storage"])
def test_a_pytorch_model_bin_opens(bases, tmp_path, kind, form):
    folder = shutil.copytree(bases / kind, tmp_path / "model")
    (folder / "model.safetensors").unlink()
    dtype = {"bf16": torch.bfloat16, "fp16": torch.float16}.get(form[:4], torch.float32)
    peer = CLASSES[kind].from_pretrained(bases / kind).to(dtype)
    if form == "one storage":  # as DeepSpeed leaves it
        flat = torch.nn.utils.parameters_to_vector(peer.parameters())
        torch.nn.utils.vector_to_parameters(flat, peer.parameters())
    state = peer.state_dict()
    if "shards" in form:
        places = {name: f"pytorch_model-{n % 2}.bin" for n, name in enumerate(state)}
        for file in set(places.values()):
            torch.save({n: t for n, t in state.items() if places[n] == file}, folder / file)
        (folder / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": places}))
    else:
        file = folder / "pytorch_model.bin"
        torch.save(state, file, _use_new_zipfile_serialization="1.6" not in form)
    assert_same_logits(kind, folder, peer.float())
    for file in folder.glob("*.bin"):
        file.write_bytes(file.read_bytes()[:-30])
    with pytest.raises(InputError, match=r"\.bin is cut off"):
        open_model(folder, "cpu")


def save_adapter(model, folder, is_safe=True, **keys):
    torch.manual_seed(0)
    adapted = peft.get_peft_model(model, peft.LoraConfig(**{"r": 2, "lora_alpha": 5} | keys))
    for parameter in adapted.parameters():
        if parameter.requires_grad:
            parameter.data += 0.1 * torch.randn_like(parameter)
    embeddings = "auto" if model.config.model_type == "whisper" else False  # wav2vec2 has none.
    adapted.save_pretrained(folder, safe_serialization=is_safe, save_embedding_layers=embeddings)
    return adapted


@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        ("whisper", {"target_modules": QV, "is_safe": False}),
        ("whisper", {"target_modules": ["conv1", "conv2", "fc1"], "use_rslora": True}),
        ("whisper", {"target_modules": [*QV, "conv2"], "use_dora": True}),
        (
            "whisper",
            {
                "target_modules": "all-linear",
                "rank_pattern": {"fc1": 3, "encoder_attn.k_proj": 1},
                "alpha_pattern": {"^model.encoder.*fc2": 1, "fc[12]": 9, "proj": 40, "^v_proj": 7},
                "modules_to_save": ["final_layer_norm"],
                "bias": "all",
            },
        ),
        (
            "whisper",
            {
                "target_modules": QV,
                "modules_to_save": ["embed_tokens"],
                "ensure_weight_tying": True,
            },
        ),
        ("wav2vec2", {"target_modules": [*QV, "lm_head"], "bias": "lora_only"}),
        ("wav2vec2", {"target_modules": QV, "modules_to_save": ["lm_head", "pos_conv_embed"]}),
    ],
)
def test_an_adapter_gives_the_logits_of_peft(bases, tmp_path, kind, keys):
    peer = save_adapter(CLASSES[kind].from_pretrained(bases / kind), tmp_path, **keys)
    if "conv2" in keys["target_modules"]:  # transformers cannot run a wrapped convolution.
        peer = peer.merge_and_unload()
    assert_same_logits(kind, tmp_path, peer)


@pytest.mark.parametrize(
    "keys",
    [
        {"target_modules": ["proj_out"]},
        {"target_modules": ["embed_tokens"]},
        {"target_modules": QV, "modules_to_save": ["proj_out"]},
        {"target_modules": QV, "modules_to_save": ["embed_tokens"]},
        {"target_modules": QV, "init_lora_weights": "olora"},
        {"target_modules": QV, "lora_bias": True},
    ],
)
def test_what_cannot_be_merged_is_refused(bases, tmp_path, keys):
    save_adapter(CLASSES["whisper"].from_pretrained(bases / "whisper"), tmp_path, **keys)
    with pytest.raises(InputError, match=r"cannot be merged|are merged here"):
        open_model(tmp_path, "cpu")


def test_an_adapter_brings_the_tokens_of_a_new_language(bases, tmp_path):
    transformers.Wav2Vec2Model.from_pretrained(bases / "wav2vec2").save_pretrained(tmp_path / "a")
    model = CLASSES["wav2vec2"].from_pretrained(tmp_path / "a", vocab_size=5, pad_token_id=4)
    folder = tmp_path / "adapter"
    peer = save_adapter(model, folder, target_modules=QV, modules_to_save=["lm_head"])
    with pytest.raises(InputError, match=r"5 tokens of its own, and no vocab\.json"):
        untuned_task(str(folder))
    vocabulary = {token: n for n, token in enumerate(["я", "ю", "|", "<unk>", "<pad>"])}
    (folder / "vocab.json").write_text(json.dumps(vocabulary))
    assert_same_logits("wav2vec2", folder, peer)
    assert untuned_task(str(folder)).tokens.blank == 4


@pytest.mark.parametrize("kind", CLASSES)
def test_peft_loads_an_exported_adapter(bases, tmp_path, kind):
    text = f"""\
extends: asr/{kind}
model: {{pretrained: {bases / kind}}}
data: {{train: train.jsonl, dev: dev.jsonl, batch_seconds: 4}}
optimizer: {{lr: 1e-2}}
schedule: {{name: constant}}
train: {{stop: 3 steps, lora: {{rank: 2}}, score_untuned: [], ema: 0.5, device: cpu}}
checkpoint: {{every: 1 steps, keep_latest: 3, metric: dev/loss}}
"""
    run = tmp_path / "run"
    new_table = ["data.tokens=characters"] if kind == "wav2vec2" else []
    runs.train(runs.write_recipe(tmp_path, text), run, *new_table).expect(0)
    cli("ckpt", "average", run, "--last", 3, "--out", tmp_path / "mean").expect(0)
    for model, ranks in ((runs.checkpoints(run)[-1], [2]), (tmp_path / "mean", range(3, 7))):
        out = tmp_path / f"adapter_of_{model.name}"
        cli("export", model, "--format", "peft", "--out", out).expect(0)
        changes = {}
        if new_table:
            tokenizer = transformers.AutoProcessor.from_pretrained(out).tokenizer
            changes = {"vocab_size": tokenizer.vocab_size, "ignore_mismatched_sizes": True}
        base = CLASSES[kind].from_pretrained(bases / kind, **changes)
        peer = peft.PeftModel.from_pretrained(base, out)
        assert peer.peft_config["default"].r in ranks
        assert_same_logits(kind, model, peer)
        assert_same_logits(kind, out, peer)


def test_vocab_and_merges_give_the_tokens_of_tokenizer_json(tmp_path):
    whole = hub.snapshot("openai/whisper-tiny")
    for name in ("config.json", "vocab.json", "merges.txt", "added_tokens.json"):
        shutil.copy(whole / name, tmp_path)
    old = untuned_task(str(tmp_path)).tokens
    new = untuned_task(str(whole)).tokens
    text = "It's #1:  ¿qué tal? 你好 Ёж ### 1234 <|en|>\n🙂"
    assert old.encode(text) == new.encode(text)
    assert old.symbols == new.symbols
    assert old.languages == new.languages
