"""The search that the keys under `decode:` describe."""

import copy
from collections.abc import Mapping, Sequence

import numpy as np

from ..errors import InputError, abridge
from ..schema import Recipe
from ..text.scoring import words
from ..text.transcript import Transcript
from ..tokenizers.table import Tokenizer
from . import ctc_search, lm_files, stored_lists, transducer_search
from .ctc_search import Hypothesis
from .hotwords import Hotwords
from .ngram import NGram
from .settings import DecodeSettings
from .word_scorer import UnknownCost, WordScorer
from .word_times import with_words


class Search:
    """Finds the best token sequences, with the word lists and the language model in `files`."""

    def __init__(self, recipe: Recipe, tokenizer: Tokenizer, files: Mapping[str, bytes]) -> None:
        self._recipe = recipe
        self._files = files
        self._tokenizer = tokenizer
        self._settings = recipe.section("decode", DecodeSettings)
        self._form = recipe.data.unicode_form
        self._spellings = [tokenizer.spelling(token) for token in range(len(tokenizer))]
        self._vocabulary = [word for line in self._lines("words") for word in line.split()]
        self._check_words("words", self._vocabulary)
        self._hotwords = self._read_hotwords()
        if self._vocabulary:
            self._vocabulary += [word for phrase in self._hotwords for word in words(phrase)]
        self._model = self._read_model()
        self._unknown_cost = None
        if self._model and self._can_join_words():
            self._unknown_cost = UnknownCost.for_model(self._model)
        self._scorer = self._build_scorer()

    def __call__(self, log_probabilities: np.ndarray) -> list[Hypothesis]:
        """Decode one utterance's [frames, tokens] with CTC. The best hypothesis comes first."""
        blank = self._tokenizer.blank
        width = self._settings.beam_size
        if self._settings.is_greedy:
            return [Hypothesis(ctc_search.greedy(log_probabilities, blank), 0, 0)]
        return ctc_search.beam_search(
            log_probabilities, width, self._spellings, self._scorer, blank=blank
        )

    def transduce(
        self,
        steps: transducer_search.Steps,
        audio: np.ndarray,
        lengths: np.ndarray,
        frame_seconds: float,
        with_times: bool,
    ) -> list[Transcript]:
        """Decode a batch with a transducer. `audio` is its encoder's [batch, frames, width]."""
        if self._settings.is_greedy:
            found = transducer_search.greedy(steps, audio, lengths)
        else:
            found = transducer_search.beam_search(
                steps, audio, lengths, self._settings.beam_size, self._spellings, self._scorer
            )
        transcripts = []
        for emissions, length in zip(found, lengths.tolist(), strict=True):
            tokens = [emission.token for emission in emissions]
            spans = [(e.frame, min(e.frame + e.frames, length)) for e in emissions]
            scores = [emission.log_probability for emission in emissions]
            timed = with_words(self._tokenizer, tokens, spans, scores, frame_seconds)
            transcripts.append(timed if with_times else Transcript(timed.text))
        return transcripts

    def weights_in_use(self) -> list[str]:
        """Return the keys under `decode:` of the weights that have an effect on the result."""
        is_used = {
            "lm_weight": self._model is not None,
            "word_bonus": not self._settings.is_greedy,
            "unknown_weight": self._unknown_cost is not None,
            "hotword_bonus": bool(self._hotwords),
            "attention_weight": self._settings.method == "rescore",
        }
        return [key for key in is_used if is_used[key]]

    def with_weights(self, weights: Mapping[str, float]) -> "Search":
        """Return a search with other `weights`, by key. It shares this one's language model."""
        search = copy.copy(self)
        search._settings = self._settings.model_copy(update=weights)
        search._scorer = search._build_scorer()
        return search

    def _build_scorer(self) -> WordScorer:
        settings = self._settings
        cost = self._unknown_cost
        return WordScorer(
            self._vocabulary or None,
            self._model,
            settings.lm_weight,
            settings.word_bonus,
            unknown=cost.scaled(settings.unknown_weight) if cost else None,
            hotwords=Hotwords(self._hotwords, settings.hotword_bonus) if self._hotwords else None,
        )

    def _can_join_words(self) -> bool:
        """Neither a word list nor tokens that are whole words allow a made-up word."""
        has_word_tokens = all(text.startswith(" ") for text in self._spellings if text)
        return not (self._vocabulary or has_word_tokens)

    def _read_model(self) -> NGram | None:
        if not self._is_used("lm"):
            return None
        files = stored_lists.files_of("lm", self._recipe, self._files)
        model = lm_files.load(files, str(self._settings.lm), self._form)
        self._check_words("lm", model.vocabulary)
        return model

    def _read_hotwords(self) -> list[str]:
        phrases = self._lines("hotwords")
        tokenizer = self._tokenizer
        spelled = {phrase: tokenizer.decode(tokenizer.encode(phrase)) for phrase in phrases}
        wrong = [phrase for phrase in phrases if words(spelled[phrase]) != words(phrase)]
        if wrong:
            raise self._recipe.error(
                "decode.hotwords",
                f"the model's tokens cannot spell {abridge(wrong, 3)}. Write each hotword with "
                "the letters and the case of the model's output.",
            )
        return phrases

    def _check_words(self, key: str, entries: Sequence[str]) -> None:
        source = getattr(self._settings, key)
        compounds = [word for word in entries if len(words(word)) > 1]
        if compounds:
            raise InputError(
                f"decode.{key}: Chinese is decoded character by character, and {source} has "
                f"{abridge(compounds, 3)}. Use a file whose entries are single characters."
            )
        letters = set("".join(self._spellings))
        if self._is_used(key) and not any(letters.issuperset(word) for word in entries):
            raise InputError(
                f"decode.{key}: the model's tokens can spell none of the words in {source} "
                f"({abridge(entries, 3)}). Check their case."
            )

    def _is_used(self, key: str) -> bool:
        return not self._settings.is_greedy and bool(getattr(self._settings, key))

    def _lines(self, key: str) -> list[str]:
        return stored_lists.lines_of(key, self._recipe, self._files) if self._is_used(key) else []
