"""`transcribe --stream`: partial and final results, while the audio arrives."""

import argparse
import dataclasses
import io
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

import numpy as np
from rich.cells import cell_len

from ...audio.decoder import Decoder
from ...audio.io import check_channel, is_pipe, open_audio
from ...audio.live import read_live
from ...inference.recogniser import ENDPOINT_SECONDS, Recogniser
from ...terminal import is_interactive, one_line, printable, say
from ...text.subtitles import FORMATS, Subtitles
from ...text.transcript import Transcript
from ..options import print_json_line
from .inputs import STDIN

_FILE_BLOCK_SECONDS = 0.1


def transcribe_stream(recogniser: Recogniser, arguments: argparse.Namespace) -> None:
    """Print the results for the one recording in `arguments`. Ctrl-C ends the last utterance."""
    pause = ENDPOINT_SECONDS if arguments.endpoint is None else arguments.endpoint
    raw_rate = recogniser.sample_rate if arguments.sample_rate is None else arguments.sample_rate
    recogniser.stream(raw_rate, pause)  # A refusal should not have to wait for audio.
    with _open_blocks(arguments.audio[0], raw_rate, arguments.channel) as (rate, blocks):
        stream = recogniser.stream(rate, pause)
        printer = _Printer(arguments.format)
        try:
            for block in blocks:
                printer.show(stream.feed(block), stream.partial)
        except KeyboardInterrupt:
            printer.show(stream.flush(), "")
            raise
        printer.show(stream.flush(), "")


@contextmanager
def _open_blocks(
    name: str, raw_rate: int, channel: int | None
) -> Iterator[tuple[int, Iterator[np.ndarray]]]:
    """Yield the sample rate and the blocks of mono samples, of a pipe or of a file."""
    if name != STDIN and not is_pipe(name):
        with open_audio(name, channel) as file:
            yield file.rate, _file_blocks(file)
        return
    with open(sys.stdin.fileno() if name == STDIN else name, "rb", closefd=name != STDIN) as pipe:
        rate, blocks = read_live(cast(io.BufferedIOBase, pipe), raw_rate)
        yield rate, (_mono(block, channel) for block in blocks)


def _file_blocks(file: Decoder) -> Iterator[np.ndarray]:
    while len(block := file.read(round(_FILE_BLOCK_SECONDS * file.rate))):
        yield block


def _mono(block: np.ndarray, channel: int | None) -> np.ndarray:
    check_channel("the stream", channel, block.shape[1])
    return block.mean(axis=1) if channel is None else block[:, channel]


class _Printer:
    """JSON gets every result. Other formats get the final ones, and a terminal the partial ones."""

    def __init__(self, kind: str) -> None:
        self._is_json = kind == "json"
        self._subtitles = Subtitles(kind) if kind in FORMATS else None
        self._partial = ""
        if self._subtitles:
            print(self._subtitles.header, end="", flush=True)

    def show(self, finals: list[Transcript], partial: str) -> None:
        for final in finals:
            self._show_partial("")
            if self._is_json:
                print_json_line({"final": True} | dataclasses.asdict(final))
            elif self._subtitles:
                print(printable(self._subtitles.cues(final.words)), end="")
            else:
                say(final.text)
        sys.stdout.flush()
        self._show_partial(partial)

    def _show_partial(self, text: str) -> None:
        if text == self._partial:
            return
        self._partial = text
        if self._is_json and text:
            print_json_line({"final": False, "text": text})
            sys.stdout.flush()
        elif not self._is_json and is_interactive():
            line = one_line(text)
            while line and cell_len(line) >= shutil.get_terminal_size().columns:
                line = line[1:]  # A line that wraps could not be erased.
            print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)
