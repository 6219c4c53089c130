"""The command line, which also logs the tokens of each piece that Whisper decodes."""

import runpy
import sys
from typing import Any
from unittest import mock

from paddlespeech_ckpt.process.environment import import_paddle

MARK = "tokens: "


def main() -> None:
    import_paddle()
    from paddlespeech_ckpt.models.whisper.decoding import WhisperDecoder

    decode = WhisperDecoder.decode

    def noting(*arguments: Any, **options: Any) -> Any:
        pieces = decode(*arguments, **options)
        for piece in pieces:
            print(f"{MARK}{list(map(int, piece.tokens))}", file=sys.stderr)
        return pieces

    with mock.patch.object(WhisperDecoder, "decode", noting):
        runpy.run_module("paddlespeech_ckpt", run_name="__main__")


if __name__ == "__main__":
    main()
