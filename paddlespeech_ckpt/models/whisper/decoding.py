"""From a batch of clips to their transcripts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import paddle
from paddle import Tensor

from ...data.batching.batch import Batch, collate
from ...decoding.attention_search import Hypothesis, SearchRules, search
from ...devices.device import input_for
from ...modules.pieces import map_large_members
from ...modules.precision import at_least_fp32
from ...text.transcript import Transcript, Word
from . import guards, timing
from .architecture import FRAMES_PER_SECOND, MAX_TEXT_TOKENS, WINDOW_FRAMES
from .attention import Cache
from .frontend import split_at_pauses, to_window
from .languages import UNKNOWN_LANGUAGE, LanguageChoice
from .network import Whisper
from .settings import WhisperDecodeSettings
from .tokenizer import WhisperTokenizer

_RETRY_TEMPERATURES = (0.2, 0.4, 0.6, 0.8)
_PROMPT_TOKENS = 4
_USUAL_TOKENS_PER_SECOND = 3


@dataclass
class WhisperTranscript(Transcript):
    language: str | None = None  # as given or detected; of the first piece if there are several


@dataclass
class Piece:
    """A clip, or the part of a long clip that fits into one window, and what was heard in it."""

    clip: int
    start: float  # in seconds
    features: np.ndarray
    language: int
    tokens: tuple[int, ...] = ()
    probabilities: tuple[float, ...] = ()  # of the tokens
    words: Sequence[Word] = ()


class CachedScorer:
    """Gives the search its logits, and reads each token only once."""

    def __init__(self, network: Whisper, cache: Cache, prompts: Sequence[list[int]]) -> None:
        self._network = network
        self._cache = cache.without_text()
        self._prompts = prompts
        self._rows = len(prompts)

    def first(self) -> np.ndarray:
        return self._read(self._prompts)

    def advance(self, parents: Sequence[int], tokens: Sequence[int]) -> np.ndarray:
        if list(parents) != list(range(self._rows)):
            self._cache.keep_hypotheses(self._tensor(parents))
        self._rows = len(parents)
        return self._read([[token] for token in tokens])

    def keep_windows(self, windows: Sequence[int]) -> None:
        self._cache.keep_windows(self._tensor(windows))

    def _tensor(self, numbers: Sequence[object]) -> Tensor:
        # `input_for` lists all parameters of what it is given, so it gets the smallest layer.
        return input_for(self._network.decoder.norm, numbers)

    def _read(self, tokens: Sequence[list[int]]) -> np.ndarray:
        decoder = self._network.decoder
        states = decoder.step(self._tensor(tokens), self._cache)
        return _on_host(decoder.logits(states[:, -1]))


@dataclass(frozen=True)
class WhisperDecoder:
    """Decodes as `settings` say.

    A batch holds either bare clips, or a task's examples. Those are windows, and their
    `clip_frames` say where each clip ends. Bare clips may come with their `languages`, as codes.
    """

    tokenizer: WhisperTokenizer
    settings: WhisperDecodeSettings
    rules: SearchRules
    is_full_window: bool
    languages: LanguageChoice
    retries_loops: bool

    def __call__(self, network: Whisper, batch: Batch, with_times: bool) -> list[Transcript]:
        transcripts = [WhisperTranscript() for _ in range(batch["features"].shape[0])]
        for piece in self.decode(network, batch, with_times):
            whole = transcripts[piece.clip]
            whole.text = f"{whole.text} {self.tokenizer.decode(piece.tokens)}".strip()
            whole.words += piece.words
            if piece.tokens and not whole.language:
                whole.language = self.tokenizer.code_of(piece.language)
        return list(transcripts)

    @paddle.no_grad()
    def decode(self, network: Whisper, batch: Batch, with_times: bool = False) -> list[Piece]:
        """The pieces of all clips in their order, each with its tokens."""
        pieces = self._pieces(batch)
        detected: dict[int, int] = {}  # by clip
        for first in range(0, len(pieces), self.settings.batch_size):
            together = pieces[first : first + self.settings.batch_size]
            self._fill_in(network, together, detected, with_times)
        return pieces

    def _fill_in(
        self, network: Whisper, pieces: Sequence[Piece], detected: dict[int, int], with_times: bool
    ) -> None:
        """Decode pieces together. Their cache is freed before that of the next ones is made."""
        cache = self._start(network, pieces)
        no_speech = self._detect(network, cache, pieces, detected)
        hypotheses = self._search(network, cache, pieces)
        for piece, best, probability in zip(pieces, hypotheses, no_speech, strict=True):
            is_invented = guards.is_invented(probability, best.mean_log_probability)
            piece.tokens = () if self.settings.silence_guard and is_invented else best.tokens
            piece.probabilities = best.probabilities
        if with_times:
            self._time_words(network, cache, pieces)

    def _pieces(self, batch: Batch) -> list[Piece]:
        padded = _on_host(batch["features"])
        lengths = batch["clip_frames" if "clip_frames" in batch else "features_lengths"].tolist()
        if "languages" in batch:
            codes = batch["languages"]
        elif "utterances" in batch:
            codes = [self.languages.of_row(row.language) for row in batch["utterances"]]
        else:
            codes = [self.languages.of_row(None)] * len(lengths)
        return [
            Piece(clip, start / FRAMES_PER_SECOND, features, self.languages.token(codes[clip]))
            for clip, length in enumerate(lengths)
            for start, features in split_at_pauses(padded[clip, :length])
        ]

    def _start(self, network: Whisper, pieces: Sequence[Piece]) -> Cache:
        seconds = max(len(piece.features) for piece in pieces) / FRAMES_PER_SECOND
        tokens = _PROMPT_TOKENS + round(_USUAL_TOKENS_PER_SECOND * seconds)
        # Each hypothesis reads them, and so does the timing of the words.
        queries = (self.rules.beam_size + 1) * tokens
        return network.decoder.start(*self._encode(network, pieces), queries)

    def _encode(self, network: Whisper, pieces: Sequence[Piece]) -> tuple[Tensor, Tensor | None]:
        windows = collate([{"x": to_window(p.features, self.is_full_window)} for p in pieces])
        features = input_for(network, windows["x"])
        lengths = windows["x_lengths"]
        if lengths.min() < lengths.max():
            return network.encoder(features, input_for(network, lengths))
        if lengths.max() < WINDOW_FRAMES:
            return network.encoder(features, None)
        return map_large_members(lambda full: network.encoder(full, None)[0], features), None

    def _detect(
        self, network: Whisper, cache: Cache, pieces: Sequence[Piece], detected: dict[int, int]
    ) -> list[float]:
        """Fill in unknown languages, and return each piece's probability of holding no speech."""
        tokenizer = self.tokenizer
        logits = CachedScorer(network, cache, [[tokenizer.start]] * len(pieces)).first()
        for piece, row in zip(pieces, logits, strict=True):
            if tokenizer.languages and piece.language == UNKNOWN_LANGUAGE:
                if piece.clip not in detected or self.languages.is_for_each_piece:
                    detected[piece.clip] = self.languages.detect(row)
                piece.language = detected[piece.clip]
        weights = np.exp(logits - logits.max(axis=1, keepdims=True))
        return (weights[:, tokenizer.no_speech] / weights.sum(axis=1)).tolist()

    def _search(self, network: Whisper, cache: Cache, pieces: Sequence[Piece]) -> list[Hypothesis]:
        earlier = self.tokenizer.earlier_text(self.settings.prompt)

        def attempt(numbers: Sequence[int], rules: SearchRules) -> list[Hypothesis]:
            chosen = [pieces[number] for number in numbers]
            prompts = [earlier + self.tokenizer.prompt(piece.language) for piece in chosen]
            scorer = CachedScorer(network, cache, prompts)
            if len(chosen) < len(pieces):
                scorer.keep_windows(numbers)
            limits = [
                guards.token_limit(len(piece.features)) if rules.stops_loops else MAX_TEXT_TOKENS
                for piece in chosen
            ]
            room = MAX_TEXT_TOKENS - len(earlier)
            return search(scorer, rules, [min(limit, room) for limit in limits])

        best = attempt(range(len(pieces)), self.rules)
        for temperature in _RETRY_TEMPERATURES if self.retries_loops else ():
            if stuck := [number for number, hypothesis in enumerate(best) if hypothesis.is_stuck]:
                sampling = replace(self.rules, beam_size=1, temperature=temperature)
                for number, hypothesis in zip(stuck, attempt(stuck, sampling), strict=True):
                    if not hypothesis.is_stuck:
                        best[number] = hypothesis
        return best

    def _time_words(self, network: Whisper, cache: Cache, pieces: Sequence[Piece]) -> None:
        texts = [[*self.tokenizer.prompt(piece.language), *piece.tokens] for piece in pieces]
        tokens = collate([{"tokens": np.array(text)} for text in texts])["tokens"]
        cache = cache.without_text()
        network.decoder.step(input_for(network, tokens), cache)
        scores = _on_host(self._alignment_scores(cache))
        for piece, text, own in zip(pieces, texts, scores, strict=True):
            if not piece.tokens:
                continue
            # A row attends to the token that it predicts. One more row before the first of them
            # takes the silence before the text, and the last row takes the silence after it.
            rows = slice(len(text) - len(piece.tokens) - 2, len(text))
            positions = max(1, len(piece.features) // 2 - 1)
            boundaries = piece.start + timing.token_starts(own[:, rows, :positions])[1:]
            piece.words = timing.timed_words(
                self.tokenizer, piece.tokens, boundaries.tolist(), piece.probabilities
            )

    def _alignment_scores(self, cache: Cache) -> Tensor:
        """[windows, heads, tokens, positions], of the heads that follow the speech."""
        assert cache.layers[0].audio_queries is not None
        layers = len(cache.layers)
        heads = cache.layers[0].audio_queries.shape[1]
        # A distilled model may still list the heads of its teacher.
        listed = self.tokenizer.generation.get("alignment_heads") or ()
        chosen = [(layer, head) for layer, head in listed if layer < layers and head < heads]
        scores = []
        for layer, head in chosen or [(layers - 1, head) for head in range(heads)]:
            queries = cache.layers[layer].audio_queries
            (keys, _) = cache.layers[layer].audio
            assert queries is not None
            scaled = queries[:, head : head + 1] * keys.shape[3] ** -0.5
            own = keys if cache.layers[layer].folded else keys[:, head : head + 1]
            scores.append(paddle.matmul(scaled, own, transpose_y=True))
        return paddle.concat(scores, axis=1)


def _on_host(x: Tensor) -> np.ndarray:
    return at_least_fp32(x).numpy()
