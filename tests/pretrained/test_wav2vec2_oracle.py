"""wav2vec2 against transformers: the real base model, and other shapes with random weights."""

import json
import re

import numpy as np
import paddle
import pytest

from paddlespeech_ckpt import load_model
from paddlespeech_ckpt.audio.io import read_audio
from paddlespeech_ckpt.data.batching.batch import collate
from paddlespeech_ckpt.data.splits import open_splits
from paddlespeech_ckpt.decoding import ctc_search
from paddlespeech_ckpt.devices.device import default_dtype, upload
from paddlespeech_ckpt.export.transformers import export_for_transformers
from paddlespeech_ckpt.inference.bundle import open_model
from paddlespeech_ckpt.inference.pretrained_models import (
    load_pretrained_weights,
)
from paddlespeech_ckpt.inference.usable import for_inference
from paddlespeech_ckpt.models.wav2vec2 import conversion
from paddlespeech_ckpt.recipe.loading import load_recipe
from tests.support import fitting, hub, runs

pytestmark = pytest.mark.pretrained
torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

NAME = "facebook/wav2vec2-base-960h"
SMALL = {
    "conv_dim": [12, 16, 12, 12, 12, 12, 20],
    "hidden_size": 24,
    "intermediate_size": 40,
    "num_attention_heads": 3,
    "num_hidden_layers": 2,
    "num_conv_pos_embedding_groups": 4,
    "initializer_range": 0.2,
}
XLS_R = {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True}
# As is usual for fine-tuned XLS-R models, the blank comes last, with two added tokens behind it.
TOKENS = [*"abcdefghijklmnopqrstuvwxyz'|", "[UNK]", "[PAD]"]


@pytest.fixture(scope="module")
def real():
    folder = hub.snapshot(NAME)
    theirs = transformers.Wav2Vec2ForCTC.from_pretrained(folder).eval()
    return *open_model(folder, "cpu"), theirs, transformers.AutoProcessor.from_pretrained(folder)


def save_random_model(folder, model_class, changes, **options):
    torch.manual_seed(0)
    config = transformers.Wav2Vec2Config(**SMALL | changes, pad_token_id=29)
    model = model_class(config).eval()
    for parameter in model.parameters():
        if parameter.ndim == 1:  # Otherwise two norms or two biases could be swapped unnoticed.
            parameter.data += 0.2 * torch.randn_like(parameter)
    model.save_pretrained(folder, **options)
    return model


def save_processor(folder):
    (folder / "vocab.json").write_text(json.dumps({token: n for n, token in enumerate(TOKENS)}))
    tokenizer = transformers.Wav2Vec2CTCTokenizer(
        folder / "vocab.json", unk_token="[UNK]", pad_token="[PAD]"
    )
    processor = transformers.Wav2Vec2Processor(transformers.Wav2Vec2FeatureExtractor(), tokenizer)
    processor.save_pretrained(folder)
    return processor


def inputs_of(processor, samples):
    return processor(audio=samples, sampling_rate=16000, return_tensors="pt").input_values


def batch_of(task, clips, texts):
    examples = [
        {"features": task.assets.frontend(clip), "tokens": np.array(task.tokens.encode(text))}
        for clip, text in zip(clips, texts, strict=True)
    ]
    return {name: upload(array) for name, array in collate(examples).items()}


def assert_same_logits_and_gradients(task, ours, theirs, processor):
    """Our padded batch against their single clips, since their group norm sees the padding."""
    rows = fitting.short_rows(2)
    clips, texts = [read_audio(row["audio"], 16000) for row in rows], [r["text"] for r in rows]
    clips[0] = np.tile(clips[0], 3)  # long enough to be encoded in several pieces
    batch = batch_of(task, clips, texts)
    batch["features"] = batch["features"].astype(ours.output.weight.dtype)
    outputs = task.forward(ours, batch)
    task.losses_of(ours, batch, outputs)["loss"].backward()

    positions = theirs.wav2vec2.encoder.pos_conv_embed.conv
    torch.nn.utils.parametrize.remove_parametrizations(positions, "weight")
    theirs.config.ctc_loss_reduction = "sum"
    worst_logit = 0
    for number, (clip, text) in enumerate(zip(clips, texts, strict=True)):
        labels = torch.tensor([task.tokens.encode(text)])
        expected = theirs(inputs_of(processor, clip).to(theirs.dtype), labels=labels)
        (expected.loss / len(clips)).backward()
        found = outputs.logits[number, : int(outputs.lengths[number])].numpy()
        worst_logit = max(worst_logit, np.abs(found - expected.logits[0].detach().numpy()).max())

    gradients = {
        name: np.zeros(tensor.shape, np.float32) if tensor.grad is None else tensor.grad.numpy()
        for name, tensor in ours.named_parameters()
    }
    found = conversion.to_transformers(task.assets.frontend.architecture, gradients)
    found = {name.replace("weight_v", "weight"): array for name, array in found.items()}
    expected = {n: p.grad.numpy() for n, p in theirs.named_parameters() if p.grad is not None}
    assert len(expected) == len(gradients) - 1  # all but the vector for masked frames
    # Softmax cancels the keys' bias, so that its gradient is only rounding. Hence the floor.
    floor = 1e-4 * max(np.linalg.norm(gradient) for gradient in expected.values())
    errors = {
        name: np.linalg.norm(found[name] - gradient) / max(np.linalg.norm(gradient), floor)
        for name, gradient in expected.items()
    }
    worst = max(errors, key=errors.get)
    print(f"Logits differ by {worst_logit:.1e}, and gradients by {errors[worst]:.1e} ({worst}).")
    assert worst_logit < 1e-3
    assert errors[worst] < 1e-3, worst


def test_the_real_model_has_their_logits_and_gradients(real):
    """In fp64: this model amplifies rounding, and their own fp32 is up to 3e-3 from their fp64."""
    task, _, theirs, processor = real
    with default_dtype("float64"):
        ours = task.build_model()
    load_pretrained_weights(task, ours)
    ours.eval()
    precise = transformers.Wav2Vec2ForCTC.from_pretrained(theirs.name_or_path).double().eval()
    assert_same_logits_and_gradients(task, ours, precise, processor)


@pytest.mark.corpus
def test_the_real_model_gives_their_greedy_tokens_on_an4(real):
    task, ours, theirs, processor = real
    recipe = load_recipe("an4/wav2vec2", [f"data.corpus_dir={runs.SHARED_DATA / 'an4'}"])
    clips = sorted(
        (read_audio(u.audio, 16000) for u in open_splits(recipe.data)["test"].utterances), key=len
    )
    assert len(clips) == 130
    clips = clips[::7]  # All of them would take too long for CI.
    worst = 0
    for start in range(0, len(clips), 5):
        group = clips[start : start + 5]
        with paddle.no_grad():
            outputs = task.forward(ours, batch_of(task, group, "a" * len(group)))
        for clip, logits, length in zip(group, outputs.logits, outputs.lengths, strict=True):
            with torch.no_grad():
                expected = theirs(inputs_of(processor, clip)).logits[0].numpy()
            found, tokens = logits[: int(length)].numpy(), expected.argmax(-1).tolist()
            worst = max(worst, np.abs(found - expected).max() / np.abs(expected).max())
            assert found.argmax(-1).tolist() == tokens
            text = task.tokens.decode(ctc_search.greedy(found, task.tokens.blank))
            assert text.split() == processor.decode(tokens).lower().split()
    print(f"In fp32, logits differ by {worst:.1e} of a clip's largest.")
    assert worst < 1e-3


@pytest.mark.parametrize(
    "changes",
    [
        {},
        XLS_R,
        {"conv_bias": True, "do_stable_layer_norm": True, "num_conv_pos_embeddings": 7},
        {
            "feat_extract_norm": "layer",
            "layer_norm_eps": 1e-2,
            "conv_kernel": [9, 4, 3, 2, 3, 2, 3],
        },
    ],
)
def test_other_shapes_have_their_logits_and_gradients(tmp_path, changes):
    theirs = save_random_model(
        tmp_path, transformers.Wav2Vec2ForCTC, changes, max_shard_size="40KB"
    )
    processor = save_processor(tmp_path)
    task, ours = open_model(tmp_path, "cpu")
    assert task.tokens.blank == 29
    assert task.tokens.encode("it's one") == processor.tokenizer("it's one").input_ids
    assert_same_logits_and_gradients(task, ours, theirs, processor)


@pytest.mark.parametrize("source", ["Wav2Vec2ForPreTraining", "Wav2Vec2Model", "Wav2Vec2ForCTC"])
def test_an_export_with_a_new_table_gives_our_text_in_their_pipeline(tmp_path, source):
    original = save_random_model(tmp_path / "source", getattr(transformers, source), XLS_R)
    if source == "Wav2Vec2ForCTC":
        save_processor(tmp_path / "source")
    texts = ["да нет", "a | б", "ёж"]
    rows = [row | {"text": text} for row, text in zip(fitting.short_rows(), texts, strict=True)]
    recipe = f"extends: asr/wav2vec2\nmodel: {{pretrained: {tmp_path / 'source'}, dropout: 0}}"
    task, batch = fitting.prepare(tmp_path, recipe, rows)
    network = task.build_model()
    load_pretrained_weights(task, network)
    expected = original.base_model.encoder.layer_norm.bias.detach()
    np.testing.assert_array_equal(network.final_norm.bias.numpy(), expected)
    fitting.fit(task, network, batch, 2, 1e-3)
    # A barely trained model would predict only the blank, and any two empty texts agree.
    is_favoured = [task.tokens.spelling(token) in ("д", "т") for token in range(len(task.tokens))]
    network.output.bias.set_value(np.where(is_favoured, 20, 0).astype(np.float32))

    weights = {name: tensor.numpy() for name, tensor in network.state_dict().items()}
    export_for_transformers(task, weights, out := tmp_path / "exported")
    theirs, report = transformers.AutoModelForCTC.from_pretrained(out, output_loading_info=True)
    assert not any(report.values())
    assert_same_output(task, network, theirs, out, rows)


def assert_same_output(task, network, theirs, out, rows):
    processor = transformers.AutoProcessor.from_pretrained(out)
    pipeline = transformers.pipeline("automatic-speech-recognition", str(out))
    recogniser, reopened = for_inference(task, network), load_model(out, "cpu")
    for row in rows:
        clip, text = read_audio(row["audio"], 16000), recogniser.transcribe(row["audio"])
        assert text
        # They spell out the special tokens that a barely trained model predicts.
        assert re.sub("<unk>|</s>", "", pipeline(clip)["text"]).split() == text.split()
        assert reopened.transcribe(row["audio"]) == text
        assert processor.tokenizer(
            row["text"].replace("|", "\u00a6")
        ).input_ids == task.tokens.encode(row["text"])
        found = task.forward(network, batch_of(task, [clip], ["a"])).logits.numpy()
        expected = theirs(inputs_of(processor, clip)).logits.detach().numpy()
        np.testing.assert_allclose(found, expected, atol=1e-3)
