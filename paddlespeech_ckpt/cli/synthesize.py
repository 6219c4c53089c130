"""Speak a text into a WAV file."""

import argparse
import functools
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..audio.wav_stream import stream_wav, write_wav
from ..errors import InputError
from ..files import read_lines, replacing
from ..inference.loading import load_model
from ..inference.voice import Voice
from ..terminal import log, progress, say
from .options import add_model, tidy_on_signal

_STDOUT = Path("-")


class _Text(NamedTuple):
    text: str
    place: str  # for an error message
    out: Path


def configure(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("--text", help="what to say; a long text is split by sentence")
    what.add_argument("--text-file", type=Path, metavar="FILE", help="a file with the text")
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="FILE.wav",
        help="or - for standard output; with --text-file also a folder, for a file for each line",
    )
    parser.add_argument("--speaker", metavar="NAME", help="default: the voice's first")
    parser.add_argument("--speed", type=float, default=1.0, help="a factor; 1.2 is faster")
    parser.add_argument("--pitch", type=float, default=1.0, help="a factor; 1.2 is higher")
    parser.add_argument(
        "--vocoder",
        type=Path,
        metavar="MODEL",
        help="for a voice that needs one; default: Griffin-Lim",
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    texts = _texts(arguments)
    load = functools.partial(load_model, device=arguments.device, trust_code=arguments.trust_code)
    voice = load(arguments.model)
    if not isinstance(voice, Voice):
        raise InputError(f"{arguments.model} is not a voice. Name a model of the task 'tts'.")
    vocoder = arguments.vocoder and load(arguments.vocoder)
    if not arguments.speaker and len(voice.speakers) > 1:
        log.info("Speaking as %s; --speaker chooses another.", voice.speakers[0])

    def speak(text: str) -> Iterator[np.ndarray]:
        return voice.stream(text, arguments.speaker, arguments.speed, arguments.pitch, vocoder)

    if arguments.out == _STDOUT:  # A listener is waiting, so the text is not checked first.
        stream_wav(sys.stdout.buffer, speak(texts[0].text), voice.sample_rate)
        return
    total = sum(_count_sentences(voice, text) for text in texts)
    with tidy_on_signal(), progress(f"Speaking {total:,} sentence(s)", total) as advance:
        for text in texts:
            with replacing(text.out) as file:
                write_wav(file, _counted(speak(text.text), advance), voice.sample_rate)
            say(text.out)


def _count_sentences(voice: Voice, text: _Text) -> int:
    """This also finds what the voice cannot say, before any time is spent on the rest."""
    try:
        return sum(1 for _ in voice.sentences(text.text))
    except InputError as error:
        raise InputError(f"{text.place}: {error}") from None


def _counted(parts: Iterable[np.ndarray], advance: Callable[[float], None]) -> Iterator[np.ndarray]:
    for part in parts:
        yield part
        advance(1)


def _texts(arguments: argparse.Namespace) -> list[_Text]:
    out = arguments.out
    source = arguments.text_file
    is_one_file = out == _STDOUT or out.suffix.lower() == ".wav"
    if out == _STDOUT:
        if sys.stdout.isatty():
            raise InputError("--out - would print audio. Pipe it to a player, or name a .wav file.")
    elif not (is_one_file or source) or (out.exists() and out.is_dir() == is_one_file):
        raise InputError(f"--out {out}: name a .wav file{' or a folder' if source else ''}.")
    if not source:
        return [_Text(arguments.text, "--text", out)]
    lines = list(read_lines(source))
    if not any(map(str.strip, lines)):
        raise InputError(f"{source}: the file is empty. Write the text into it.")
    if is_one_file:
        return [_Text("".join(lines), str(source), out)]
    return [
        _Text(line, f"{source}:{number}", out / f"{number:04d}.wav")
        for number, line in enumerate(lines, 1)
        if line.strip()
    ]
