"""Whisper against transformers: the real tiny and base, and other shapes with random weights."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import paddle
import pytest

from paddlespeech_ckpt.audio.io import read_audio
from paddlespeech_ckpt.data.batching.batch import collate
from paddlespeech_ckpt.data.corpora.an4 import read_an4
from paddlespeech_ckpt.data.utterance import Utterance
from paddlespeech_ckpt.devices.device import upload
from paddlespeech_ckpt.inference.bundle import open_model
from paddlespeech_ckpt.models.whisper.conversion import tensor_names
from paddlespeech_ckpt.models.whisper.frontend import LogMel, to_window
from paddlespeech_ckpt.models.whisper.sample import write_sample
from tests.support import hub, runs
from tests.support.processes import cli

pytestmark = pytest.mark.pretrained
torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

REAL = ["openai/whisper-tiny", "openai/whisper-base"]
SHAPES = {
    "128 bins": {"num_mel_bins": 128, "encoder_layers": 2, "decoder_layers": 2},
    "turbo": {"num_mel_bins": 128, "encoder_layers": 3, "d_model": 40, "encoder_ffn_dim": 24},
    "English only": {"num_mel_bins": 80, "is_multilingual": False, "decoder_attention_heads": 4},
}
UNGUARDED = ["decode.loop_guard=false", "decode.silence_guard=false"]
ROWS = runs.sample_rows("test", 4)


def open_both(folder, *overrides):
    task, network = open_model(folder, "cpu", overrides=overrides)
    return task, network, transformers.WhisperForConditionalGeneration.from_pretrained(folder)


def their_features(clips, bins):
    extractor = transformers.WhisperFeatureExtractor(feature_size=bins)
    return extractor(clips, sampling_rate=16000, return_tensors="pt").input_features


def batch_of(task, clips, texts=None):
    utterances = [Utterance("", "", text) for text in texts or [""] * len(clips)]
    examples = [
        task.example(utterance, task.assets.frontend.extract(clip), None)
        for utterance, clip in zip(utterances, clips, strict=True)
    ]
    arrays = collate(examples)
    return {name: upload(array) for name, array in arrays.items()} | {"utterances": utterances}


def their_loss(peer, tokenizer, features, text):
    """One utterance's loss and logits. Only the encoder's positions are cut to the window."""
    positions = peer.model.encoder.embed_positions
    peer.config.max_source_positions = count = features.shape[2] // 2
    peer.model.encoder.embed_positions = torch.nn.Embedding.from_pretrained(
        positions.weight[:count]
    )
    prompt, tokens = tokenizer.prompt(tokenizer.language_token("en")), tokenizer.encode(text)
    logits = peer(features, decoder_input_ids=torch.tensor([prompt + tokens])).logits[0]
    peer.model.encoder.embed_positions = positions
    loss = torch.nn.functional.cross_entropy(
        logits[len(prompt) - 1 :], torch.tensor([*tokens, tokenizer.end]), reduction="sum"
    )
    if languages := list(tokenizer.languages.values()):
        loss = loss - logits[0, languages].log_softmax(0)[languages.index(prompt[1])]
    return loss, logits.detach().numpy(), prompt + tokens


@pytest.fixture(params=[*REAL, *SHAPES])
def folder(request, tmp_path):
    if request.param in REAL:
        return hub.snapshot(request.param)
    write_sample(tmp_path, **SHAPES[request.param])
    return tmp_path


def test_logits_agree_on_the_full_window(folder):
    task, network, peer = open_both(folder, "model.window=full")
    clip, text = read_audio(ROWS[0]["audio"], 16000), ROWS[0]["text"]
    with torch.no_grad(), paddle.no_grad():
        features = their_features([clip], peer.config.num_mel_bins)
        _, expected, tokens = their_loss(peer, task.tokens, features, text)
        batch = batch_of(task, [clip])
        found = network(batch["features"], None, paddle.to_tensor([tokens]))[0].numpy()
    print(f"largest difference of a logit: {np.abs(found - expected).max():.1e}")
    np.testing.assert_allclose(found, expected, atol=1e-3, rtol=0)


def test_gradients_of_a_padded_batch_agree_with_those_of_its_clips_alone(folder):
    task, network, peer = open_both(folder, "model.language=en")
    clips, texts = [read_audio(r["audio"], 16000) for r in ROWS[:2]], [r["text"] for r in ROWS[:2]]
    batch = batch_of(task, clips, texts)
    lengths = batch["features_lengths"].tolist()
    assert lengths[0] != lengths[1]
    loss = task.loss(network, batch)["loss"]
    loss.backward()

    windows = their_features(clips, peer.config.num_mel_bins)
    expected = sum(
        their_loss(peer, task.tokens, window[None, :, :length], text)[0]
        for window, length, text in zip(windows, lengths, texts, strict=True)
    ) / len(clips)
    expected.backward()

    assert float(loss) == pytest.approx(expected.item(), rel=1e-4)
    ours, theirs = dict(network.named_parameters()), dict(peer.model.named_parameters())
    errors = {}
    for name, foreign, is_transposed in tensor_names(task.architecture):
        if name != "encoder.positions":  # Neither trains them.
            wanted, found = theirs[foreign].grad.numpy(), ours[name].grad.numpy()
            gap = (found.T if is_transposed else found) - wanted
            errors[name] = np.linalg.norm(gap) / np.linalg.norm(wanted)
    print(f"largest relative error of a gradient: {max(errors.values()):.1e}")
    assert len(errors) == len(theirs) - 1
    assert {name: error for name, error in errors.items() if not error < 1e-3} == {}


@pytest.mark.parametrize("bins", [80, 128])
@pytest.mark.parametrize("samples", [1, 150, 16000, 16001, 33333, 479_000])
def test_features_agree_at_any_length(bins, samples, tmp_path):
    write_sample(tmp_path, num_mel_bins=bins)
    frontend = open_model(tmp_path, "cpu")[0].assets.frontend
    clip = np.random.default_rng(samples).normal(0, 0.1, samples).astype(np.float32)
    found = to_window(frontend(LogMel(bins)(clip)), is_full=True)
    np.testing.assert_allclose(found.T, their_features([clip], bins)[0], atol=1e-4)


def test_the_tokenizer_agrees():
    folder = hub.snapshot(REAL[0])
    ours = open_model(folder, "cpu")[0].tokens
    theirs = transformers.AutoTokenizer.from_pretrained(folder)
    for text in ("Don't stop, 42 times!", "Лоб сморщился.", "你好，世界", "ሰላም 🙂"):
        assert ours.encode(text) == theirs.encode(f" {text}", add_special_tokens=False)
        assert ours.decode(ours.encode(text)) == text
    assert len(ours.languages) == 99


def their_tokens(peer, clips, end, **options):
    generated = peer.generate(their_features(clips, peer.config.num_mel_bins), **options)
    return [tuple(token for token in row if token != end) for row in generated.tolist()]


@pytest.mark.corpus
@pytest.mark.parametrize(("name", "stride"), [(REAL[0], 1), (REAL[1], 10)])
def test_greedy_tokens_agree_on_the_test_set_of_an4(name, stride):
    task, network, peer = open_both(hub.snapshot(name), "model.language=en", *UNGUARDED)
    clips = [read_audio(u.audio, 16000) for u in read_an4(runs.SHARED_DATA / "an4")["test"]]
    assert len(clips) == 130
    clips = clips[::stride]  # On all of them, the larger model would take too long for CI.
    most = 64  # tokens; only a loop has more
    groups = [clips[first : first + 13] for first in range(0, len(clips), 13)]
    options = {"end": task.tokens.end, "language": "en", "max_new_tokens": most}
    with ThreadPoolExecutor(1) as other_core:
        expected = other_core.map(lambda group: their_tokens(peer, group, **options), groups)
        found = [task.decode_pieces(network, batch_of(task, group)) for group in groups]
    tokens = [piece.tokens[:most] for pieces in found for piece in pieces]
    assert tokens == [row for rows in expected for row in rows]


def test_detected_languages_and_a_beam_search_agree():
    task, network, peer = open_both(hub.snapshot(REAL[0]), "decode.method=beam", *UNGUARDED)
    clips = [read_audio(row["audio"], 16000) for row in ROWS[:2]]
    clips.append(clips[0][::-1].copy())  # Backwards, it is no longer English.
    pieces = task.decode_pieces(network, batch_of(task, clips))
    languages = peer.detect_language(their_features(clips, 80)).tolist()
    assert [piece.language for piece in pieces] == languages
    options = {"num_beams": 5, "language": "en"}
    expected = their_tokens(peer, clips[:2], task.tokens.end, **options)
    assert [piece.tokens for piece in pieces[:2]] == expected


@pytest.mark.parametrize("lora", ["null", "{rank: 4}"])
def test_an_export_loads_in_transformers_and_gives_our_text(tmp_path, lora):
    recipe = runs.write_recipe(
        tmp_path,
        f"""\
extends: asr/whisper
data: {{train: train.jsonl, dev: test.jsonl, batch_seconds: 5, speeds: [1]}}
model: {{pretrained: {hub.snapshot(REAL[0])}, language: en}}
optimizer: {{lr: {1e-4 if lora == "null" else 1e-3}}}
schedule: {{name: constant, warmup: 0 steps}}
train: {{stop: 6 steps, validate_every: 6 steps, score_untuned: [], lora: {lora}}}
checkpoint: {{every: 6 steps}}
""",
    )
    run, exported = tmp_path / "run", tmp_path / "exported"
    runs.train(recipe, run).expect(0)
    cli("export", run, "--format", "transformers", "--out", exported).expect(0)
    peer, report = transformers.WhisperForConditionalGeneration.from_pretrained(
        exported, output_loading_info=True
    )
    assert not any(report.values())

    files = [row["audio"] for row in ROWS]
    heard = cli("transcribe", run, *files, "--json", "--set", "decode.window=full").expect(0)
    texts = [json.loads(line)["text"] for line in heard.stdout.splitlines()]
    processor = transformers.AutoProcessor.from_pretrained(exported)
    clips = [read_audio(file, 16000) for file in files]
    inputs = processor(clips, sampling_rate=16000, return_tensors="pt")
    generated = processor.batch_decode(peer.generate(**inputs), skip_special_tokens=True)
    assert [text.strip() for text in generated] == texts
    # The untuned model writes digits or capitals, so these texts come from the trained weights.
    assert all(text.replace(" ", "").isalpha() and text.islower() for text in texts)
