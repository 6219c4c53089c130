"""Speak a text into a WAV file."""

import argparse
import functools
from pathlib import Path

from ..audio.io import wav_bytes
from ..errors import InputError
from ..files import read_lines, replacing
from ..inference.loading import load_model
from ..terminal import log, say
from .options import add_model


def configure(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("--text", help="what to say; a long text is split by sentence")
    what.add_argument("--text-file", type=Path, metavar="FILE", help="one text on each line")
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="FILE.wav",
        help="with --text-file, a folder that gets a file for each line",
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
    if not hasattr(voice, "synthesize"):
        raise InputError(f"{arguments.model} is not a voice. Name a model of the task 'tts'.")
    vocoder = arguments.vocoder and load(arguments.vocoder)
    if not arguments.speaker and len(voice.speakers) > 1:
        log.info("Speaking as %s; --speaker chooses another.", voice.speakers[0])
    if arguments.text_file:
        # Check every line before writing any file.
        for place, text in texts.values():
            try:
                voice.read(text)
            except InputError as error:
                raise InputError(f"{place}: {error}") from None
    for path, (_, text) in texts.items():
        samples = voice.synthesize(
            text, arguments.speaker, arguments.speed, arguments.pitch, vocoder
        )
        with replacing(path) as file:
            file.write(wav_bytes(samples, voice.sample_rate))
        say(path)


def _texts(arguments: argparse.Namespace) -> dict[Path, tuple[str, str]]:
    """Map each output file to its text's location, for error messages, and the text itself."""
    out = arguments.out
    source = arguments.text_file
    needs_folder = bool(source)
    is_wav = out.suffix.lower() == ".wav"
    has_wrong_suffix = is_wav if needs_folder else not is_wav
    has_wrong_kind = out.exists() and out.is_dir() != needs_folder
    if has_wrong_suffix or has_wrong_kind:
        raise InputError(f"--out {out}: name {'a folder' if source else 'a .wav file'}.")
    if not source:
        return {out: ("--text", arguments.text)}
    lines = [(number, line) for number, line in enumerate(read_lines(source), 1) if line.strip()]
    if not lines:
        raise InputError(f"{source}: the file is empty. Write one text on each line.")
    return {out / f"{number:04d}.wav": (f"{source}:{number}", line) for number, line in lines}
