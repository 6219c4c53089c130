"""Whisper's search, cache, guards and word times."""

import itertools

import numpy as np
import paddle
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from paddlespeech_ckpt.audio.io import read_audio
from paddlespeech_ckpt.data.batching.batch import collate
from paddlespeech_ckpt.decoding.attention_search import SearchRules, search, without_loop
from paddlespeech_ckpt.decoding.hotwords import TokenHotwords
from paddlespeech_ckpt.devices.device import upload
from paddlespeech_ckpt.inference.bundle import open_model
from paddlespeech_ckpt.inference.usable import for_inference
from paddlespeech_ckpt.models.whisper import timing
from paddlespeech_ckpt.models.whisper.frontend import split_at_pauses, to_window
from paddlespeech_ckpt.models.whisper.paddle_windows import PaddleWindows
from paddlespeech_ckpt.models.whisper.sample import write_sample
from tests.support import runs

NONE = np.array([], int)
SPEECH = [read_audio(row["audio"], 16000) for row in runs.sample_rows("test", 5)]


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    write_sample(folder := tmp_path_factory.mktemp("whisper"), decoder_layers=2)
    return folder


def opened(sample, *overrides):
    return open_model(sample, "cpu", overrides=["decode.window=short", *overrides])


def features_of(task, samples):
    return task.assets.frontend(task.assets.frontend.extract(samples.astype(np.float32)))


def decode(task, network, clips):
    arrays = collate([{"features": features_of(task, clip)} for clip in clips])
    return task.decode_pieces(network, {name: upload(array) for name, array in arrays.items()})


class Uncached:
    """A scorer that asks `logits_of(window, tokens)` anew at every step."""

    def __init__(self, logits_of, windows):
        self.logits_of, self.rows = logits_of, [(window, ()) for window in range(windows)]

    def first(self):
        return np.array([self.logits_of(*row) for row in self.rows], np.float32)

    def advance(self, parents, tokens):
        rows = [self.rows[parent] for parent in parents]
        self.rows = [(w, (*old, new)) for (w, old), new in zip(rows, tokens, strict=True)]
        return self.first()

    def keep_windows(self, windows):
        pass


@pytest.mark.parametrize("seed", range(10))
def test_a_wide_beam_finds_the_best_of_all_texts(seed):
    def log_probabilities(window, tokens):
        logits = np.random.default_rng([seed, window, len(tokens), *tokens]).normal(0, 2, 3)
        logits[0] += 50 * (len(tokens) >= 3)  # No text has more than three tokens.
        return logits - np.log(np.exp(logits).sum())

    def mean(window, text):
        steps = enumerate((*text, 0))
        return np.mean([log_probabilities(window, text[:n])[token] for n, token in steps])

    texts = [text for count in range(4) for text in itertools.product((1, 2), repeat=count)]
    rules = SearchRules(0, NONE, NONE, beam_size=len(texts))
    found = search(Uncached(log_probabilities, 3), rules, [9] * 3)
    expected = [max(texts, key=lambda text: mean(window, text)) for window in range(3)]
    assert [hypothesis.tokens for hypothesis in found] == expected


@pytest.mark.parametrize("method", ["greedy", "beam"])
def test_a_cached_batch_gives_the_tokens_of_single_clips_without_a_cache(sample, method):
    task, network = opened(sample, f"decode={{method: {method}, beam_size: 3, batch_size: 4}}")
    pieces = decode(task, network, SPEECH)
    assert len({piece.tokens for piece in pieces}) > 1
    for piece in pieces:
        window = upload(to_window(piece.features, is_full=False)[None])
        prompt = task.tokens.prompt(piece.language)

        def logits_of(_, tokens, window=window, prompt=prompt):
            return network(window, None, paddle.to_tensor([[*prompt, *tokens]]))[0, -1].numpy()

        with paddle.no_grad():
            (expected,) = search(Uncached(logits_of, 1), task.decoder.rules, [99])
        assert piece.tokens == expected.tokens


@given(st.lists(st.integers(0, 9), min_size=1, max_size=12, unique=True), st.integers(0, 5))
def test_a_loop_is_stopped_and_its_first_round_kept(loop, before):
    head = tuple(range(10, 10 + before))
    text = (*head, *loop * 99)
    scorer = Uncached(lambda _, tokens: np.eye(21)[text[len(tokens)]], 1)
    (found,) = search(scorer, SearchRules(20, NONE, NONE), [99])
    assert found.is_stuck
    assert found.tokens[: before + len(loop)] == (*head, *loop)
    assert len(found.tokens) == before + len(loop)


def test_a_few_repeats_are_no_loop():
    for text in ((7,) * 20, (1, 2) * 8, tuple(range(20)) * 3):
        assert without_loop(text) == text


@pytest.mark.parametrize(("guard", "is_long"), [("true", False), ("false", True)])
def test_a_window_that_loops_is_decoded_again(sample, monkeypatch, guard, is_long):
    task, network = opened(sample, f"decode.loop_guard={guard}")
    letter, last = task.tokens.ids["a"], task.tokens.ids["z"]

    def logits_of(_, tokens):
        """Greedy decoding repeats 'a' for ever. Sampling soon finds the way out, through 'z'."""
        logits = np.full(len(task.tokens), -99.0)
        logits[[task.tokens.end] if last in tokens else [letter, last]] = 0
        return logits + 0.01 * (np.arange(len(logits)) == letter)

    monkeypatch.setattr(PaddleWindows, "scorer", lambda _, p: Uncached(logits_of, len(p)))
    (piece,) = decode(task, network, SPEECH[:1])
    assert (len(piece.tokens) == 444) == is_long
    assert (piece.tokens[-1] == last) != is_long


@given(st.integers(1, 12_000))
def test_pieces_fit_the_window_and_leave_nothing_out(frames):
    features = np.random.default_rng(frames).normal(size=(frames, 2))
    pieces = split_at_pauses(features)
    np.testing.assert_array_equal(np.concatenate([piece for _, piece in pieces]), features)
    assert all(0 < len(piece) <= 3002 for _, piece in pieces)
    assert all(np.array_equal(piece[0], features[start]) for start, piece in pieces)


@given(st.lists(st.integers(3, 20), min_size=2, max_size=8))
def test_tokens_start_where_their_attention_does(durations):
    scores = 9.0 * np.repeat(np.eye(len(durations)), durations, axis=1)[None]
    np.testing.assert_allclose(timing.token_starts(scores), 0.02 * np.cumsum([0, *durations[:-1]]))


def test_a_word_takes_the_time_of_all_its_bytes(sample):
    tokenizer = opened(sample)[0].tokens
    tokens = tokenizer.encode("né 你好")
    words = timing.timed_words(tokenizer, tokens, range(len(tokens) + 1), np.linspace(1, 0, 11))
    assert [word.confidence for word in words] == pytest.approx([0.7, 0.3, 0])
    assert [(w.word, w.start, w.end) for w in words] == [("né", 1, 4), ("你", 5, 8), ("好", 8, 11)]


def test_punctuation_adds_no_time_to_its_word(sample):
    tokenizer = opened(sample)[0].tokens
    tokens = tokenizer.encode("a., -")
    words = timing.timed_words(tokenizer, tokens, range(len(tokens) + 1), np.ones(len(tokens)))
    assert [(word.word, word.end - word.start) for word in words] == [("a.,", 1), ("-", 1)]


def test_a_long_recording_gets_words_in_order_and_a_language(sample, tmp_path):
    soundfile.write(tmp_path / "long.wav", samples := np.concatenate(SPEECH), 16000)
    task, network = opened(sample, "decode={segment_seconds: 3, language: de}")
    (heard,) = for_inference(task, network).transcribe_all([tmp_path / "long.wav"])
    times = [time for word in heard.words for time in (word.start, word.end)]
    assert times == sorted(times)
    assert len(samples) / 16000 - 3 < times[-1] <= len(samples) / 16000
    assert heard.language == "de"
    assert all(0 < word.confidence < 1 for word in heard.words)


def test_a_prompt_comes_before_each_piece(sample):
    task, network = opened(sample, "decode={prompt: Dr. Ng, language: en, loop_guard: false}")
    (piece,) = decode(task, network, SPEECH[:1])
    tokenizer = task.tokens
    before = [tokenizer.ids["<|startofprev|>"], *tokenizer.encode("Dr. Ng")]
    before += tokenizer.prompt(tokenizer.languages["en"])
    window = upload(to_window(features_of(task, SPEECH[0]), is_full=False)[None])
    logits = network(window, None, upload(np.array([[*before, *piece.tokens]]))).numpy()[0]
    best = logits[len(before) - 1 :, : tokenizer.end + 1].argmax(axis=1)
    assert best.tolist() == [*piece.tokens, tokenizer.end]
    without = decode(*opened(sample, "decode={language: en, loop_guard: false}"), SPEECH[:1])
    assert without[0].tokens != piece.tokens


def test_a_prompt_of_any_length_leaves_room_for_the_text(sample):
    task, network = opened(sample, f"decode.prompt={'word ' * 500}")
    assert len(task.tokens.earlier_text(task.decode_settings.prompt)) == 224
    assert len(decode(task, network, SPEECH[:1])[0].tokens) <= 220


@pytest.mark.parametrize("beam_size", [1, 3])
@pytest.mark.parametrize(("behind", "expected"), [(1.5, (2, 3, 1)), (2.5, (1, 1, 1))])
def test_a_hotword_wins_where_it_is_behind_by_less_than_its_bonus(beam_size, behind, expected):
    def logits_of(window, tokens):
        """Token 0 ends the text. The model prefers 1, 1, 1 to the hotword 2, 3."""
        if len(tokens) == 3:
            return [0, -30, -30, -30]
        return [-30, 0, -30 if tokens else -behind, -1 if tokens == (2,) else -30]

    rules = SearchRules(0, NONE, NONE, beam_size, hotwords=TokenHotwords([[2, 3]], bonus=2))
    assert search(Uncached(logits_of, 1), rules, [9])[0].tokens == expected


def test_hotwords_come_from_a_list_or_a_file(sample, tmp_path):
    (tmp_path / "names.txt").write_text("Xq\n")
    for hotwords in ("[Xq]", tmp_path / "names.txt"):
        task, network = opened(sample, f"decode={{hotwords: {hotwords}, hotword_bonus: 9}}")
        assert task.tokens.decode(decode(task, network, SPEECH[:1])[0].tokens).startswith("Xq")


@pytest.mark.parametrize(("guard", "expected"), [("true", "a" * 40), ("false", "b")])
def test_a_long_piece_with_little_text_is_decoded_again_in_halves(sample, guard, expected):
    task, _ = opened(sample, f"decode={{language: en, loop_guard: {guard}}}")
    ids = task.tokens.ids

    class GivesUpOnLongWindows:
        def __init__(self, windows, queries):
            self.texts = ["b" if len(window) > 2000 else "a" * 20 for window in windows]

        def logits_of(self, window, tokens):
            text = [*map(ids.get, self.texts[window]), task.tokens.end]
            return 30 * (np.arange(len(task.tokens)) == text[min(len(tokens), len(text) - 1)])

        def scorer(self, prompts):
            return Uncached(self.logits_of, len(prompts))

    clips = [np.zeros((frames, 20), np.float32) for frames in (2400, 1800)]
    long, short = task.decoder.decode(GivesUpOnLongWindows, clips, ["en"] * 2, with_times=False)
    assert task.tokens.decode(long.tokens) == expected
    assert task.tokens.decode(short.tokens) == "a" * 20
