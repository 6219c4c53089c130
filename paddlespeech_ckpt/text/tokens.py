"""The token table, in the form of PaddleSpeech's `vocab.txt`."""

from collections.abc import Iterable, Sequence

BLANK, UNKNOWN = 0, 1
SPACE = "<space>"
_FIRST, _LAST = ("<blank>", "<unk>"), ("<eos>",)


class Tokens:
    """Characters by default: `<blank>`, `<unk>`, the symbols in sorted order, `<eos>`."""

    def __init__(self, symbols: Sequence[str]) -> None:
        self.symbols = list(symbols)
        self.ids = {symbol: number for number, symbol in enumerate(symbols)}

    @staticmethod
    def table_of(symbols: Iterable[str]) -> bytes:
        listed = (*_FIRST, *sorted(set(symbols) - {*_FIRST, *_LAST}), *_LAST)
        return "".join(f"{symbol}\n" for symbol in listed).encode()

    @staticmethod
    def symbols_in(table: bytes) -> list[str]:
        return table.decode().split("\n")[:-1]

    def __len__(self) -> int:
        return len(self.symbols)

    def split(self, text: str) -> list[str]:
        return characters(text)

    def encode(self, text: str) -> list[int]:
        return [self.ids.get(symbol, UNKNOWN) for symbol in self.split(text)]

    def spelling(self, token: int) -> str:
        """The text that a token stands for."""
        symbol = self.symbols[token]
        return " " if symbol == SPACE else "" if symbol in (*_FIRST, *_LAST) else symbol

    def decode(self, tokens: Iterable[int]) -> str:
        return " ".join("".join(map(self.spelling, tokens)).split())


def characters(text: str) -> list[str]:
    return [SPACE if character == " " else character for character in text]
