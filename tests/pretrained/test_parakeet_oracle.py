"""Small random Parakeets against transformers. A benchmark compares the real ones."""

import json

import numpy as np
import pytest

from paddlespeech_ckpt import load_model
from paddlespeech_ckpt.audio.io import read_audio
from paddlespeech_ckpt.data.batching.batch import collate
from paddlespeech_ckpt.data.utterance import Utterance
from paddlespeech_ckpt.devices.device import upload
from paddlespeech_ckpt.inference.bundle import open_model
from paddlespeech_ckpt.models.parakeet.sample import write_sample
from tests.support import runs
from tests.support.processes import cli

pytestmark = pytest.mark.pretrained
torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

ROWS = runs.sample_rows("test", 3)
CLIPS = [read_audio(row["audio"], 16000) for row in ROWS]
SHAPES = {
    "ctc": {"scale_input": True, "num_hidden_layers": 2},
    "rnnt": {"convolution_bias": False},
    "tdt": {"attention_bias": False, "convolution_bias": False, "num_hidden_layers": 2},
}


def peer_of(folder, head):
    model, report = getattr(transformers, f"ParakeetFor{head.upper()}").from_pretrained(
        folder, output_loading_info=True
    )
    assert not any(report.values())
    return model.eval()


def their_losses(peer, head, inputs, tokens, lengths):
    labels = torch.from_numpy(tokens)
    lengths = torch.from_numpy(lengths)
    frames = peer._get_subsampling_output_length(inputs["attention_mask"].sum(1))
    if head == "ctc":
        scores = peer(**inputs).logits.log_softmax(-1).transpose(0, 1)
        blank = peer.config.pad_token_id
        return torch.nn.functional.ctc_loss(scores, labels, frames, lengths, blank, "none")
    from transformers.loss.loss_tdt import tdt_loss

    blank, size = peer.config.blank_token_id, peer.config.vocab_size
    read = torch.nn.functional.pad(labels, (1, 0), value=blank)
    logits = peer(**inputs, decoder_input_ids=read).logits
    if head == "tdt":
        parts = logits[..., :size], logits[..., size:]
        return tdt_loss(*parts, labels, frames, lengths, blank, range(5), reduction="none")
    return torch.stack(list(map(rnnt_loss, logits.log_softmax(-1), labels, frames, lengths)))


def rnnt_loss(scores, labels, frames, length):
    """Graves's recursion, with the blank last. transformers would need torchaudio for it."""
    reached = {(0, 0): torch.zeros(())}
    for t, u in list(np.ndindex(int(frames), int(length) + 1))[1:]:
        ways = [reached[t - 1, u] + scores[t - 1, u, -1]] if t else []
        ways += [reached[t, u - 1] + scores[t, u - 1, labels[u - 1]]] if u else []
        reached[t, u] = torch.stack(ways).logsumexp(0)
    return -(reached[t, u] + scores[t, u, -1])


@pytest.mark.parametrize("head", SHAPES)
def test_features_frames_loss_and_gradients_agree(tmp_path, head):
    write_sample(tmp_path, head, **SHAPES[head])
    task, network = open_model(tmp_path, "cpu")
    peer = peer_of(tmp_path, head)
    examples = [
        task.example(Utterance("", "", row["text"]), task.assets.frontend.extract(clip), None)
        for row, clip in zip(ROWS, CLIPS, strict=True)
    ]
    batch = collate(examples)
    extractor = transformers.ParakeetFeatureExtractor(feature_size=16)
    inputs = extractor(CLIPS, sampling_rate=16000, return_tensors="pt")
    assert inputs["attention_mask"].sum(1).tolist() == batch["features_lengths"].tolist()
    np.testing.assert_allclose(batch["features"], inputs["input_features"][:, :-1], atol=2e-4)

    tensors = {name: upload(array) for name, array in batch.items()}
    encoded, lengths = network.encoder(tensors["features"], tensors["features_lengths"])
    expected = peer.encoder(**inputs).last_hidden_state.detach()
    for ours, theirs, length in zip(encoded.numpy(), expected, lengths.tolist(), strict=True):
        np.testing.assert_allclose(ours[:length], theirs[:length], atol=1e-3)

    network.train()
    loss = task.loss(network, tensors)["loss"]
    loss.backward()
    expected = their_losses(peer, head, inputs, batch["tokens"], batch["tokens_lengths"]).mean()
    expected.backward()
    assert float(loss) == pytest.approx(expected.item(), rel=1e-5)
    ours = task.to_pretrained(
        {
            name: (tensor if tensor.stop_gradient else tensor.grad).numpy()
            for name, tensor in network.state_dict().items()
        }
    )
    for name, parameter in peer.named_parameters():
        theirs = parameter.grad.numpy()
        assert (
            np.linalg.norm(np.asarray(ours[name]) - theirs) < 1e-3 * np.linalg.norm(theirs) + 1e-4
        ), name


@pytest.mark.parametrize(
    ("head", "tokens"),
    [("tdt", "auto"), ("rnnt", "characters"), ("ctc", "sentencepiece")],
)
def test_an_export_with_new_tokens_loads_in_transformers_and_gives_our_text(
    tmp_path, out, head, tokens
):
    recipe = runs.write_recipe(tmp_path, runs.TINY_BY_TASK["parakeet"])
    write_sample(tmp_path / "parakeet_sample", head, **SHAPES[head])
    rows = [row | {"text": row["text"].replace("e", "é")} for row in runs.sample_rows("train", 8)]
    runs.write_jsonl(tmp_path / "train.jsonl", rows)
    # With some seeds, the new tokens' random rows never win against the blank.
    runs.train(recipe, out, f"data.tokens={tokens}", "train.stop=2 steps", "seed=2").expect(0)
    exported = tmp_path / "exported"
    cli("export", out, "--format", "transformers", "--out", exported).expect(0)
    assert json.loads((exported / "config.json").read_text())["vocab_size"] != 56

    processor = transformers.AutoProcessor.from_pretrained(exported)
    task, _ = open_model(out, "cpu")
    text = rows[0]["text"]
    assert "é" in text
    assert processor.tokenizer(text)["input_ids"] == task.tokens.encode(text)
    peer = peer_of(exported, head)
    for opened in (out, exported):
        recogniser = load_model(opened)
        for clip in CLIPS:
            (heard,) = recogniser._decoder([recogniser.frontend.extract(clip)], [None], False)
            inputs = processor(clip, sampling_rate=16000, return_tensors="pt")
            generated = peer.generate(**inputs, **({} if head == "ctc" else {"max_length": 999}))
            sequences = getattr(generated, "sequences", generated)
            (expected,) = processor.batch_decode(sequences, skip_special_tokens=True)
            assert heard.text == " ".join(expected.split()) != ""
