"""Print the text of audio files."""

import argparse

from ..errors import InputError
from .options import add_model


def configure(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("audio", nargs="+", metavar="AUDIO", help="WAV, FLAC, Ogg or MP3 files")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from ..audio.io import open_audio
    from ..recipe.bundle import load_model

    for path in arguments.audio:
        with open_audio(path):  # a bad file is named before the model is loaded
            pass
    model = load_model(arguments.model, arguments.device)
    if not hasattr(model, "transcribe"):
        raise InputError(f"{arguments.model} is not a recogniser. Name a model of the task 'asr'.")
    for path in arguments.audio:
        print(f"{path}\t{model.transcribe(path)}")
