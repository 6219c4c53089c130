"""Print the text of recordings, or of a live stream."""

import argparse
import functools
from pathlib import Path
from typing import Any

from ..data.splits import FORGET_LISTINGS
from ..errors import InputError
from ..inference.loading import open_for_inference
from ..text.subtitles import FORMATS
from .options import add_model, add_overrides
from .transcription import inputs, streaming
from .transcription.inputs import STDIN, fetched, is_listing, read_items, transcribed
from .transcription.outputs import SubtitleFiles, print_result

_RECORDINGS_AT_ONCE = 256  # Results appear after each such group.


def configure(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument(
        "audio",
        nargs="+",
        metavar="AUDIO",
        help="audio or video files, folders, manifests, shards, or - for standard input",
    )
    parser.add_argument(
        "--channel", type=int, metavar="N", help="hear only this channel, counted from 0"
    )
    add_overrides(parser, "decode.method=greedy")
    parser.add_argument(
        "--format",
        choices=("text", "json", "srt", "vtt"),
        default="text",
        help="json is a line for each recording, with word times; srt and vtt are subtitles",
    )
    parser.add_argument(
        "--json", dest="format", action="store_const", const="json", help="short for --format json"
    )
    parser.add_argument(
        "--out", type=Path, metavar="FOLDER", help="write a subtitle file for each recording here"
    )
    parser.add_argument("--stream", action="store_true", help="give results while audio arrives")
    parser.add_argument(
        "--sample-rate",
        type=int,
        metavar="HZ",
        help="of a stream without a WAV header; default: the model's",
    )
    parser.add_argument(
        "--endpoint",
        type=float,
        metavar="SECONDS",
        help="the pause that ends an utterance in a stream; default: 1",
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    _check_options(arguments)
    inputs.check_files(arguments.audio, arguments.channel)  # before the slow start of the model
    has_listing = any(map(inputs.is_listing, arguments.audio))
    overrides = [*(FORGET_LISTINGS if has_listing else ()), *arguments.overrides]
    task, recogniser = open_for_inference(arguments.model, arguments.device, overrides=overrides)
    if not hasattr(recogniser, "stream" if arguments.stream else "transcribe_all"):
        raise InputError(f"{arguments.model} is not a recogniser. Name a model of the task 'asr'.")
    if arguments.stream:
        streaming.transcribe_stream(recogniser, arguments)
    else:
        _transcribe(recogniser, task.data, arguments)


def _check_options(arguments: argparse.Namespace) -> None:
    if arguments.audio.count(STDIN) > 1:
        raise InputError("standard input can be read only once. Give - once.")
    if arguments.stream and (len(arguments.audio) > 1 or is_listing(arguments.audio[0])):
        raise InputError("--stream takes one recording. Give - for standard input, or one file.")
    if not arguments.stream and (arguments.sample_rate, arguments.endpoint) != (None, None):
        raise InputError("--sample-rate and --endpoint describe a stream. Add --stream.")
    if arguments.out and (arguments.stream or arguments.format not in FORMATS):
        raise InputError(
            "--out is for --format srt or vtt, without --stream. Redirect other output with >."
        )
    if arguments.out and arguments.out.is_file():
        raise InputError(f"--out {arguments.out} is a file. Name a folder.")


def _transcribe(recogniser: Any, data: Any, arguments: argparse.Namespace) -> None:
    items = read_items(arguments.audio, data, arguments.channel)
    subtitles = None
    if arguments.format in FORMATS:
        subtitles = SubtitleFiles(items, arguments.format, arguments.out)
    transcribe_all = functools.partial(
        recogniser.transcribe_all, channel=arguments.channel, with_words=arguments.format != "text"
    )
    for first in range(0, len(items), _RECORDINGS_AT_ONCE):
        group = fetched(items[first : first + _RECORDINGS_AT_ONCE], data)
        for item, heard in transcribed(group, transcribe_all):
            if subtitles:
                subtitles.add(item, heard)
            else:
                print_result(item, heard, as_json=arguments.format == "json")
