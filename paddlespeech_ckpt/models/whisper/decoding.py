"""From clips to their transcripts. Paddle or ONNX Runtime runs the network."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from ...assets import Assets
from ...data.batching.batch import collate
from ...decoding import stored_lists
from ...decoding.attention_search import Hypothesis, Scorer, SearchRules, search
from ...decoding.hotwords import TokenHotwords
from ...schema import Recipe
from ...text.transcript import Transcript, Word
from . import guards, timing
from .architecture import FRAMES_PER_SECOND, MAX_TEXT_TOKENS, Architecture
from .frontend import quietest_frame, split_at_pauses, to_window
from .languages import UNKNOWN_LANGUAGE, LanguageChoice
from .settings import WhisperDecodeSettings, WhisperSettings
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
    may_lack_text: bool = False

    def halves(self) -> tuple["Piece", "Piece"]:
        frames = len(self.features)
        cut = quietest_frame(self.features, frames // 3, 2 * frames // 3)
        later = self.start + cut / FRAMES_PER_SECOND
        return (
            Piece(self.clip, self.start, self.features[:cut], self.language),
            Piece(self.clip, later, self.features[cut:], self.language),
        )


class EncodedWindows(Protocol):
    """The network, after its encoder has heard some windows."""

    def scorer(self, prompts: Sequence[list[int]]) -> Scorer:
        """A decoder that is about to read one of `prompts` for each window."""

    def alignment_scores(self, tokens: np.ndarray) -> np.ndarray:
        """The alignment heads' attention to the audio while they read `tokens` [windows, n].

        The result is [windows, heads, n, positions], before the softmax.
        """


# Windows [frames, bins], and about how many tokens will attend to each.
Encode = Callable[[Sequence[np.ndarray], int], EncodedWindows]


@dataclass(frozen=True)
class WhisperDecoder:
    """Decodes as `settings` say."""

    tokenizer: WhisperTokenizer
    settings: WhisperDecodeSettings
    rules: SearchRules
    is_full_window: bool
    languages: LanguageChoice
    retries: bool

    @classmethod
    def of(cls, recipe: Recipe, assets: Assets) -> "WhisperDecoder":
        tokenizer = assets.tokenizer
        assert isinstance(tokenizer, WhisperTokenizer)
        settings = recipe.section("decode", WhisperDecodeSettings)
        is_full = {
            "auto": assets.is_untuned or recipe.section("model", WhisperSettings).window == "full",
            "short": False,
            "full": True,
        }[settings.window]
        always, at_first = suppressed_tokens(tokenizer, assets.is_untuned)
        rules = SearchRules(
            tokenizer.end,
            np.array(always, int),
            np.array(at_first, int),
            beam_size=settings.beam_size if settings.method == "beam" else 1,
            stops_loops=settings.loop_guard,
            hotwords=_hotwords(recipe, assets),
        )
        languages = LanguageChoice.for_decoding(recipe, tokenizer)
        return cls(tokenizer, settings, rules, is_full, languages, settings.loop_guard)

    def for_validation(self) -> "WhisperDecoder":
        """It is greedy, and decodes no window twice."""
        return replace(self, rules=replace(self.rules, beam_size=1), retries=False)

    def transcripts(self, pieces: Sequence[Piece]) -> list[Transcript]:
        """Each clip's transcript, from the result of `decode`."""
        transcripts = {piece.clip: WhisperTranscript() for piece in pieces}
        for piece in pieces:
            whole = transcripts[piece.clip]
            whole.text = f"{whole.text} {self.tokenizer.decode(piece.tokens)}".strip()
            whole.words += piece.words
            if piece.tokens and not whole.language:
                whole.language = self.tokenizer.code_of(piece.language)
        return list(transcripts.values())

    def decode(
        self,
        encode: Encode,
        clips: Sequence[np.ndarray],
        languages: Sequence[str | None],
        with_times: bool,
    ) -> list[Piece]:
        """The pieces of all clips in their order, each with its tokens.

        Args:
            encode: runs the network.
            clips: their normalised features.
            languages: each clip's code, or None to detect it.
            with_times: whether to give the pieces their words.
        """
        pieces = [
            Piece(clip, start / FRAMES_PER_SECOND, features, self.languages.token(languages[clip]))
            for clip, whole in enumerate(clips)
            for start, features in split_at_pauses(whole)
        ]
        self._in_batches(encode, pieces, with_times)
        if self.retries:
            self._retry_in_halves(encode, [p for p in pieces if p.may_lack_text], with_times)
        return pieces

    def _retry_in_halves(self, encode: Encode, pieces: Sequence[Piece], with_times: bool) -> None:
        """Give each piece the text of its halves, if that is longer."""
        pairs = [piece.halves() for piece in pieces]
        self._in_batches(encode, [half for pair in pairs for half in pair], with_times)
        for piece, (first, second) in zip(pieces, pairs, strict=True):
            if len(first.tokens) + len(second.tokens) > len(piece.tokens):
                piece.tokens = first.tokens + second.tokens
                piece.probabilities = first.probabilities[: len(first.tokens)]
                piece.probabilities += second.probabilities
                piece.words = [*first.words, *second.words]

    def _in_batches(self, encode: Encode, pieces: Sequence[Piece], with_times: bool) -> None:
        detected: dict[int, int] = {}  # by clip
        for first in range(0, len(pieces), self.settings.batch_size):
            together = pieces[first : first + self.settings.batch_size]
            self._fill_in(encode, together, detected, with_times)

    def _fill_in(
        self, encode: Encode, pieces: Sequence[Piece], detected: dict[int, int], with_times: bool
    ) -> None:
        """Decode pieces together. Their cache is freed before that of the next ones is made."""
        encoded = self._encode(encode, pieces)
        no_speech = self._detect(encoded, pieces, detected)
        hypotheses = self._search(encoded, pieces)
        for piece, best, probability in zip(pieces, hypotheses, no_speech, strict=True):
            is_invented = guards.is_invented(probability, best.mean_log_probability)
            piece.tokens = () if self.settings.silence_guard and is_invented else best.tokens
            piece.probabilities = best.probabilities
            piece.may_lack_text = not is_invented and guards.may_have_skipped_speech(
                len(piece.features), len(best.tokens), best.mean_log_probability
            )
        if with_times:
            self._time_words(encoded, pieces)

    def _encode(self, encode: Encode, pieces: Sequence[Piece]) -> EncodedWindows:
        seconds = max(len(piece.features) for piece in pieces) / FRAMES_PER_SECOND
        tokens = _PROMPT_TOKENS + round(_USUAL_TOKENS_PER_SECOND * seconds)
        # Each hypothesis reads them, and so does the timing of the words.
        queries = (self.rules.beam_size + 1) * tokens
        return encode([to_window(piece.features, self.is_full_window) for piece in pieces], queries)

    def _detect(
        self, encoded: EncodedWindows, pieces: Sequence[Piece], detected: dict[int, int]
    ) -> list[float]:
        """Fill in unknown languages, and return each piece's probability of holding no speech."""
        tokenizer = self.tokenizer
        logits = encoded.scorer([[tokenizer.start]] * len(pieces)).first()
        for piece, row in zip(pieces, logits, strict=True):
            if tokenizer.languages and piece.language == UNKNOWN_LANGUAGE:
                if piece.clip not in detected or self.languages.is_for_each_piece:
                    detected[piece.clip] = self.languages.detect(row)
                piece.language = detected[piece.clip]
        weights = np.exp(logits - logits.max(axis=1, keepdims=True))
        return (weights[:, tokenizer.no_speech] / weights.sum(axis=1)).tolist()

    def _search(self, encoded: EncodedWindows, pieces: Sequence[Piece]) -> list[Hypothesis]:
        earlier = self.tokenizer.earlier_text(self.settings.prompt)

        def attempt(numbers: Sequence[int], rules: SearchRules) -> list[Hypothesis]:
            chosen = [pieces[number] for number in numbers]
            prompts = [earlier + self.tokenizer.prompt(piece.language) for piece in chosen]
            scorer = encoded.scorer(prompts)
            if len(chosen) < len(pieces):
                scorer.keep_windows(numbers)
            limits = [
                guards.token_limit(len(piece.features)) if rules.stops_loops else MAX_TEXT_TOKENS
                for piece in chosen
            ]
            room = MAX_TEXT_TOKENS - len(earlier)
            return search(scorer, rules, [min(limit, room) for limit in limits])

        best = attempt(range(len(pieces)), self.rules)
        for temperature in _RETRY_TEMPERATURES if self.retries else ():
            if stuck := [number for number, hypothesis in enumerate(best) if hypothesis.is_stuck]:
                sampling = replace(self.rules, beam_size=1, temperature=temperature)
                for number, hypothesis in zip(stuck, attempt(stuck, sampling), strict=True):
                    if not hypothesis.is_stuck:
                        best[number] = hypothesis
        return best

    def _time_words(self, encoded: EncodedWindows, pieces: Sequence[Piece]) -> None:
        texts = [[*self.tokenizer.prompt(piece.language), *piece.tokens] for piece in pieces]
        tokens = collate([{"tokens": np.array(text)} for text in texts])["tokens"]
        scores = encoded.alignment_scores(tokens)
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


def alignment_heads(tokenizer: WhisperTokenizer, shape: Architecture) -> list[tuple[int, int]]:
    """The heads whose attention follows the speech, as (layer, head)."""
    layers = shape.decoder_layers
    heads = shape.decoder_attention_heads
    # A distilled model may still list the heads of its teacher.
    listed = tokenizer.generation.get("alignment_heads") or ()
    chosen = [(layer, head) for layer, head in listed if layer < layers and head < heads]
    return sorted(chosen) or [(layers - 1, head) for head in range(heads)]


def suppressed_tokens(tokenizer: WhisperTokenizer, is_untuned: bool) -> tuple[list[int], list[int]]:
    """The tokens that are never chosen, and those that do not begin a text.

    OpenAI's lists hold brackets and other signs, which a fine-tuned model may have learned.
    """
    special = list(range(tokenizer.end + 1, len(tokenizer)))
    if not is_untuned:
        return special, []
    always = tokenizer.generation.get("suppress_tokens") or []
    at_first = tokenizer.generation.get("begin_suppress_tokens") or []
    return sorted({*special, *always}), at_first


def _hotwords(recipe: Recipe, assets: Assets) -> TokenHotwords | None:
    """Each as it is written, and as it begins a sentence."""
    phrases = stored_lists.lines_of("hotwords", recipe, assets.decoding_files)
    forms = {form for phrase in phrases for form in (phrase, phrase[0].upper() + phrase[1:])}
    bonus = recipe.section("decode", WhisperDecodeSettings).hotword_bonus
    return TokenHotwords(map(assets.tokenizer.encode, forms), bonus) if forms else None
