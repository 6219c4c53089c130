"""U2's chunks, caches and searches. tests/paddlespeech compares it with PaddleSpeech."""

import itertools
import random

import numpy as np
import paddle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlespeech_ckpt.models.u2.chunks import Chunks, draw_chunks
from paddlespeech_ckpt.models.u2.network import U2
from paddlespeech_ckpt.models.u2.settings import U2Settings
from paddlespeech_ckpt.modules.subsampling import UnpaddedSubsampling
from tests.models.cases.u2 import RECIPE
from tests.support import fitting

T = paddle.to_tensor
BINS, WIDTH, HEADS, LAYERS, KERNEL = 11, 16, 2, 2, 5


def random_u2(tokens=5, **keys):
    paddle.seed(0)
    sizes = {"width": WIDTH, "heads": HEADS, "layers": LAYERS, "kernel": KERNEL, "planes": 4}
    network = U2(
        U2Settings(name="u2", feed_forward=16, decoder_layers=1, **sizes, **keys), BINS, tokens
    )
    network.eval()
    for weight in network.parameters():  # What starts at zero would hide its inputs.
        if not weight.numpy().any():
            weight.set_value(paddle.randn(weight.shape) / 4)
    return network


@pytest.fixture(scope="module")
def causal():
    return random_u2(causal=True)


@settings(max_examples=20)
@given(st.integers(7, 90), st.integers(1, 6), st.integers(1, 3))
def test_chunk_by_chunk_equals_the_masked_whole(causal, frames, size, left):
    features = paddle.randn([1, frames, BINS])
    caches = [
        paddle.zeros([LAYERS, HEADS, size * left, 2 * WIDTH // HEADS]),
        paddle.zeros([LAYERS, 1, WIDTH, KERNEL - 1]),
    ]
    shapes, pieces = [cache.shape for cache in caches], []
    for start in range(0, frames - 6, 4 * size):
        chunk = features[:, start : start + 4 * size + 3]
        logits, *caches = causal.forward_chunk(chunk, T([start // 4]), *caches)
        pieces.append(logits)
        assert [cache.shape for cache in caches] == shapes
    whole = causal.output(causal.encode(features, T([frames]), Chunks(size, left))[0])
    np.testing.assert_allclose(paddle.concat(pieces, axis=1), whole, atol=1e-4)


@pytest.mark.parametrize("is_causal", [False, True])
def test_padding_does_not_change_the_output(is_causal):
    network, features, lengths = (
        random_u2(causal=is_causal),
        paddle.randn([3, 34, BINS]),
        [34, 21, 7],
    )
    together, frames = network(features, T(lengths))
    assert frames.tolist() == [7, 4, 1]
    for n, length in enumerate(lengths):
        alone, _ = network(features[n : n + 1, :length], T([length]))
        np.testing.assert_allclose(together[n, : int(frames[n])], alone[0], atol=1e-4)


def test_the_matrix_products_equal_paddles_convolutions():
    layer, features, results = UnpaddedSubsampling(80, 64, 8), paddle.randn([3, 150, 80]), []
    for wants_gradient in (False, True):  # Only Paddle's convolutions give the features one.
        features.stop_gradient = not wants_gradient
        output = layer(features)
        results.append([output, *paddle.grad((output**2).mean(), layer.parameters())])
    for ours, paddles in zip(*results, strict=True):
        np.testing.assert_allclose(ours, paddles, atol=1e-4, rtol=1e-3)


def test_training_draws_whole_utterances_and_chunks_of_every_size():
    random.seed(0)
    drawn = [draw_chunks(100, limits_left=True) for _ in range(1000)]
    chunks = list(filter(None, drawn))
    assert 450 < len(chunks) < 550
    assert {c.size for c in chunks} == set(range(1, 26))
    assert min(c.left for c in chunks) == 0
    assert all(c.left * c.size < 100 for c in chunks)


def test_a_wide_attention_search_finds_the_likeliest_text():
    decoder, audio = random_u2(tokens=3).decoder, paddle.randn([1, 6, WIDTH])
    decoder.output.weight.set_value(decoder.output.weight * 4)
    texts = [list(text) for size in range(5) for text in itertools.product([0, 1], repeat=size)]
    labels = T([text + [0] * (4 - len(text)) for text in texts])
    count, lengths = len(texts), T([len(text) for text in texts])
    found = []
    for end_bias in (-3.0, 0.0, 3.0):
        decoder.output.bias.set_value(T([0, 0, end_bias]))
        costs = decoder(audio.expand([count, -1, -1]), T([6] * count), labels, lengths).numpy()
        tokens, score = decoder.beam_search(audio, 100)
        assert score >= -costs.min() - 1e-4
        found.append(tokens == texts[costs.argmin()])
    assert any(found)


def test_the_recipes_chunks_apply_in_training_and_in_decoding(tmp_path):
    task, batch = fitting.prepare(tmp_path, RECIPE, overrides=["decode.chunk_size=2"])
    network = task.build_model()
    network.blocks[0].attention.output.weight.set_value(paddle.randn([32, 32]))
    random.seed(0)
    assert len({float(task.loss(network, batch)["ctc"]) for _ in range(8)}) > 2
    network.eval()
    inputs = batch["features"], batch["features_lengths"]
    encoded = task.forward(network, batch).encoded
    np.testing.assert_array_equal(encoded, network.encode(*inputs, Chunks(2))[0])
    assert not np.allclose(encoded, network.encode(*inputs)[0], atol=1e-3)
    shortest = {"features": batch["features"][:1, :1], "features_lengths": T([1])}
    assert task.forward(network, shortest).logits.shape[1] == 1
