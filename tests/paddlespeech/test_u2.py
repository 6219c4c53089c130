"""U2 against PaddleSpeech's own classes."""

import copy

import numpy as np
import paddle
import pytest
import sentencepiece
import soundfile

from paddlespeech_ckpt import load_model
from paddlespeech_ckpt.audio.io import read_audio
from paddlespeech_ckpt.data.batching.batch import collate
from paddlespeech_ckpt.inference.bundle import open_model
from paddlespeech_ckpt.inference.usable import for_inference
from paddlespeech_ckpt.models.u2.chunks import Chunks
from paddlespeech_ckpt.models.u2.conversion import from_paddlespeech
from paddlespeech_ckpt.tokenizers.subwords import train_subwords
from tests.support import fitting, runs, u2_releases
from tests.support.u2_releases import LETTERS, STREAMING, config

pytestmark = pytest.mark.pretrained

T = paddle.to_tensor
SMALL = {"width": 32, "layers": 2, "decoder_layers": 1, "feed_forward": 48}
CONFIGS = {
    "aishell": config(),
    "librispeech": config(**SMALL) | {"unit_type": "spm", "spm_model_prefix": "data/lang_char/bpe"},
    "streaming": config(**SMALL, **STREAMING),
    "u2pp": config(**SMALL, **STREAMING, reverse=1) | {"cmvn_file": "data/mean_std.json"},
}
TEXT = "three seven zero"


def assert_close(ours, theirs):
    print(f"largest difference: {np.abs(np.asarray(ours) - np.asarray(theirs)).max():.1e}")
    np.testing.assert_allclose(ours, theirs, atol=1e-4, rtol=0)


class Peer:
    """PaddleSpeech's network, features and tokens for a configuration, in an example's folder."""

    def __init__(self, root, values):
        from paddlespeech.audio.transform.transformation import Transformation
        from paddlespeech.s2t.frontend.featurizer.text_featurizer import TextFeaturizer
        from paddlespeech.s2t.models.u2 import U2Model

        self.root, symbols, pieces = root, LETTERS, None
        if values["unit_type"] == "spm":
            pieces = train_subwords([row["text"] for row in runs.sample_rows("train", 60)], 40)
            splitter = sentencepiece.SentencePieceProcessor(model_proto=pieces)
            symbols = ["<blank>", *map(splitter.id_to_piece, range(len(splitter))), "<eos>"]
        self.checkpoints = u2_releases.write_example(root, values, symbols)
        if pieces:
            (root / "data/lang_char/bpe.model").write_bytes(pieces)
        paddle.seed(0)
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(root)
            self.tokens = TextFeaturizer(
                values["unit_type"], values["vocab_filepath"], values["spm_model_prefix"]
            )
            self.preprocess = Transformation(values["preprocess_config"])
            sizes = {"input_dim": 80, "output_dim": len(symbols)}
            self.model = U2Model.from_config(copy.deepcopy(values) | sizes)

    def features(self, path):
        samples = soundfile.read(path, dtype="int16")[0]
        return self.preprocess(samples, train=False).astype("float32")

    def save(self):
        self.model.eval()
        paddle.save(self.model.state_dict(), str(self.checkpoints / "avg_1.pdparams"))


def write_wav(row, path):
    """With noise in the band that the recording lacks, where a logarithm magnifies rounding."""
    samples = read_audio(row["audio"], 16000)
    soundfile.write(path, samples + np.random.default_rng(0).normal(0, 1e-3, len(samples)), 16000)
    return path


@pytest.fixture(scope="module", params=CONFIGS)
def pair(request, tmp_path_factory):
    """Both networks with the same random weights, and an utterance as each side's features."""
    peer = Peer(tmp_path_factory.mktemp("u2") / request.param, CONFIGS[request.param])
    for name, tensor in peer.model.state_dict().items():
        if tensor.ndim == 1 and "cmvn" not in name:  # Biases, norms and statistics start as 0 or 1.
            tensor.set_value(tensor + paddle.rand(tensor.shape) / 5)
    peer.save()
    task, network = open_model(peer.root, "cpu")
    wav = write_wav(runs.sample_rows("train", 1)[0], peer.root / "a.wav")
    ours = task.normalise(task.assets.frontend.extract(read_audio(wav, 16000)))
    theirs = T(peer.features(wav))[None]
    inside = peer.model.encoder.global_cmvn or (lambda x: x)
    np.testing.assert_allclose(ours, inside(theirs)[0], atol=1e-3)
    return peer, task, network, theirs, inside(theirs), T([len(ours)])


def test_outputs_losses_and_tokens_are_the_same(pair):
    peer, task, network, theirs, ours, lengths = pair
    assert task.tokens.encode(TEXT) == peer.tokens.featurize(TEXT)
    assert task.tokens.decode(task.tokens.encode(TEXT)) == TEXT
    peer.model.encoder.use_dynamic_chunk = False  # It would draw chunks in evaluation too.
    tokens = [task.tokens.encode(text) for text in (TEXT, "one")]
    labels = collate([{"tokens": np.array(row)} for row in tokens])
    batch = {name: T(array) for name, array in labels.items()}
    batch |= {"features": ours.tile([2, 1, 1]), "features_lengths": lengths.tile([2])}
    padded = T([row + [-1] * (len(tokens[0]) - len(row)) for row in tokens])
    with paddle.no_grad():
        encoded = peer.model.encoder(theirs, lengths)[0]
        assert_close(network.encode(ours, lengths)[0], encoded)
        assert_close(network(ours, lengths)[0], peer.model.ctc.ctc_lo(encoded))
        losses = task.loss(network, batch)
        expected = peer.model(
            theirs.tile([2, 1, 1]), batch["features_lengths"], padded, batch["tokens_lengths"]
        )
    assert_close([float(losses[n]) for n in ("loss", "attention", "ctc")], [*map(float, expected)])


def test_chunks_are_the_same(pair):
    peer, _, network, theirs, ours, lengths = pair
    peer.model.encoder.use_dynamic_chunk = True
    for chunks in (Chunks(4), Chunks(3, 2)):
        expected = peer.model.encoder(theirs, lengths, chunks.size, chunks.left or -1)[0]
        assert_close(network.encode(ours, lengths, chunks)[0], expected)


def test_the_gradients_in_training_are_the_same(tmp_path):
    values = config(**SMALL, dropout_rate=0.0, positional_dropout_rate=0.0)
    values["decoder_conf"] |= {"dropout_rate": 0.0, "positional_dropout_rate": 0.0}
    peer = Peer(tmp_path, values)
    peer.save()
    task, network = open_model(tmp_path, "cpu")
    inputs = paddle.randn([2, 43, 80]), T([43, 43]), T([[3, 4, 5], [6, 6, 7]]), T([3, 3])
    names = ("features", "features_lengths", "tokens", "tokens_lengths")
    network.train()
    peer.model.train()
    task.loss(network, dict(zip(names, inputs, strict=True)))["loss"].backward()
    peer.model(*inputs)[0].backward()
    gradients = {n: p.grad for n, p in peer.model.named_parameters() if p.grad is not None}
    expected = from_paddlespeech({name: tensor.numpy() for name, tensor in gradients.items()})
    ours = {n: p.grad for n, p in network.named_parameters() if p.grad is not None}
    assert ours.keys() == expected.keys()
    for name, gradient in ours.items():
        np.testing.assert_allclose(gradient, expected[name], atol=1e-4, rtol=1e-3, err_msg=name)


def test_the_other_tests_made_up_weights_have_its_names_and_shapes(tmp_path):
    theirs = Peer(tmp_path, u2_releases.TINY).model.state_dict()
    made_up = u2_releases.tiny_weights(len(LETTERS))
    assert {n: list(t.shape) for n, t in theirs.items()} == {
        name: list(array.shape) for name, array in made_up.items()
    }


def test_a_model_that_it_trained_gives_the_same_transcripts(tmp_path):
    peer = Peer(tmp_path / "release", config(**SMALL | {"layers": 1}))
    rows = fitting.short_rows(5)
    wavs = [write_wav(row, tmp_path / f"{n}.wav") for n, row in enumerate(rows)]
    examples = [
        {"features": peer.features(wav), "tokens": np.array(peer.tokens.featurize(row["text"]))}
        for wav, row in zip(wavs, rows, strict=True)
    ]
    batch = collate(examples[:3])  # The other two stay unseen, and so get unsure transcripts.
    batch["tokens"][batch["tokens"] == 0] = -1
    inputs = [T(batch[n]) for n in ("features", "features_lengths", "tokens", "tokens_lengths")]
    optimizer = paddle.optimizer.Adam(5e-3, parameters=peer.model.parameters())
    for _ in range(70):
        optimizer.clear_grad()
        peer.model(*inputs)[0].backward()
        optimizer.step()
    peer.save()
    archive = u2_releases.pack(peer.root)

    def transcripts(method):
        arguments = [(T(e["features"])[None], T([len(e["features"])])) for e in examples]
        texts = [peer.model.decode(*a, peer.tokens, method, 10, 0.5)[0][0] for a in arguments]
        return [" ".join(text.split()) for text in texts]

    rescored = transcripts("attention_rescoring")
    assert {*rescored} & {row["text"] for row in rows}, "it has learned nothing"
    assert list(map(load_model(archive).transcribe, wavs)) == rescored
    for ours, theirs in {
        "greedy": "ctc_greedy_search",
        "beam": "ctc_prefix_beam_search",
        "attention": "attention",
    }.items():
        task, network = open_model(archive, "cpu", overrides=[f"decode.method={ours}"])
        recogniser = for_inference(task, network)
        assert [recogniser.transcribe(wav) for wav in wavs] == transcripts(theirs), ours
