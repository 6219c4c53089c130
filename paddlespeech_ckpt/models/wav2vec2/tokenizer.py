"""The characters that a wav2vec2 predicts: its own, or those of a new language."""

import json
from collections.abc import Mapping, Sequence

from ...data.utterance import Utterance
from ...errors import InputError, abridge
from ...schema import Recipe
from ...terminal import log
from ...text.pronunciation import SPACE, characters
from ...tokenizers.table import BLANK, UNKNOWN, Tokenizer, with_special_symbols
from .architecture import (
    SPECIAL_TOKENS,
    TOKENIZER_CONFIG,
    VOCABULARY,
    Architecture,
    model_name,
    read_json,
)
from .settings import Wav2Vec2Data

START = "<bos>"
END = "<eos>"
_BROKEN_BAR = "\u00a6"
# Our special symbols -> their key in tokenizer_config.json, and their usual spelling there.
_ROLES = {
    START: ("bos_token", "<s>"),
    END: ("eos_token", "</s>"),
    UNKNOWN: ("unk_token", "<unk>"),
    SPACE: ("word_delimiter_token", "|"),
    BLANK: ("pad_token", "<pad>"),
}


def pretrained_symbols(files: Mapping[str, bytes]) -> list[str]:
    """The symbol of each row of the pretrained output layer. Empty if there is no such layer."""
    architecture = Architecture.read(files)
    vocabulary = read_json(files, VOCABULARY)
    tokens = {row: token for token, row in vocabulary.items() if isinstance(row, int)}
    if not (architecture.has_ctc_output and tokens):
        return []
    keys = read_json(files, SPECIAL_TOKENS) | read_json(files, TOKENIZER_CONFIG)
    ours = {" ": SPACE}
    for symbol, (key, usual) in _ROLES.items():
        token = keys.get(key) or usual
        if isinstance(token, dict):
            token = token.get("content")
        if not isinstance(token, str):
            raise InputError(
                f"{key} in {TOKENIZER_CONFIG} or {SPECIAL_TOKENS} of model.pretrained is not a "
                "token. Download those files again."
            )
        ours[token] = symbol
    # The layer may have more rows than vocab.json has tokens, for tokens that were added later.
    rows = range(architecture.vocab_size or len(tokens))
    symbols = [ours.get(tokens[n], tokens[n]) if n in tokens else f"<unused{n}>" for n in rows]
    if BLANK not in symbols:
        symbols[architecture.pad_token_id or 0] = BLANK
    return symbols


def _in_case(symbols: Sequence[str], is_lower: bool, is_upper: bool) -> list[str]:
    """A table whose letters all have one case, changed to the other if the text has only that."""
    letters = "".join(symbol for symbol in symbols if len(symbol) == 1)
    if letters.isupper() and is_lower:
        change = str.lower
    elif letters.islower() and is_upper:
        change = str.upper
    else:
        return list(symbols)
    # Some letters become two in the other case, as ß does. Those stay as they are.
    return [change(symbol) if len(change(symbol)) == 1 else symbol for symbol in symbols]


class Wav2Vec2Tokenizer(Tokenizer):
    """A table of characters whose special symbols may stand anywhere."""

    def __init__(self, symbols: Sequence[str]) -> None:
        super().__init__(symbols)
        self.blank = self.ids[BLANK]
        # The blank cannot be a label, so a table without <unk> has a space stand in for it.
        others = (number for number in range(len(symbols)) if number != self.blank)
        self.unknown = self.ids.get(UNKNOWN, self.ids.get(SPACE, next(others)))

    @classmethod
    def from_pretrained(
        cls, recipe: Recipe, files: Mapping[str, bytes], utterances: Sequence[Utterance]
    ) -> Tokenizer:
        data = recipe.section("data", Wav2Vec2Data)
        name = model_name(files)
        used = sorted({character for utterance in utterances for character in utterance.text})
        text = "".join(used)
        is_lower = "lower" in data.normalise or text.islower()
        own = _in_case(pretrained_symbols(files), is_lower, is_upper=text.isupper())
        if not own and (data.tokens == "pretrained" or not used):
            raise recipe.error(
                "data.tokens" if used else "model.pretrained",
                f"{name} has no CTC output with a {VOCABULARY}, so it cannot write text yet. "
                "Fine-tune it on transcribed speech, with data.tokens: auto.",
            )
        needed = characters(text)
        missing = [symbol for symbol in needed if symbol not in own]
        if missing and data.tokens == "pretrained":
            raise recipe.error(
                "data.tokens",
                f"{name} has no tokens for {abridge(missing, 20)}. Write auto to make a new "
                "table, or remove them from the text; data.normalise does that for punctuation.",
            )
        if not used or not (missing or data.tokens == "characters"):
            return cls(own)
        log.info(
            "Making a table of the training text's %d characters. New to the model: %s.",
            len(needed),
            abridge(missing, 20) or "none",
        )
        return cls(with_special_symbols([SPACE, *needed]))

    def refit(self, utterances: Sequence[Utterance]) -> Tokenizer:
        return self

    def spelling(self, token: int) -> str:
        symbol = self.symbols[token]
        if symbol == SPACE:
            return " "
        return "" if symbol.startswith("<") and symbol.endswith(">") else symbol

    def rows_in(self, pretrained: Sequence[str]) -> dict[int, int]:
        """For each token that the `pretrained` table has too, in either case, its row there."""
        rows = {symbol: row for row, symbol in enumerate(pretrained)}
        shared = {}
        for token, symbol in enumerate(self.symbols):
            if forms := [form for form in (symbol, symbol.swapcase()) if form in rows]:
                shared[token] = rows[forms[0]]
        return shared

    def transformers_files(self) -> dict[str, bytes]:
        """The files from which transformers builds the same tokenizer."""
        theirs = {symbol: usual for symbol, (_, usual) in _ROLES.items()}
        if "|" in self.ids:  # transformers takes it for the space, whatever its config says.
            log.warning("the export writes the character '|' as '%s'.", _BROKEN_BAR)
            theirs["|"] = _BROKEN_BAR
        vocabulary = {theirs.get(symbol, symbol): row for row, symbol in enumerate(self.symbols)}
        config = {key: theirs[symbol] for symbol, (key, _) in _ROLES.items()} | {
            "tokenizer_class": "Wav2Vec2CTCTokenizer",
            "processor_class": "Wav2Vec2Processor",
            "do_lower_case": False,
            "clean_up_tokenization_spaces": False,
        }
        return {
            name: json.dumps(content, ensure_ascii=False, indent=2).encode()
            for name, content in ((VOCABULARY, vocabulary), (TOKENIZER_CONFIG, config))
        }
