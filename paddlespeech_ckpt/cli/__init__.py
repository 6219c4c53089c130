"""The `paddlespeech-ckpt` command. Only the module of the chosen command is imported."""

import argparse
import errno
import io
import logging
import os
import re
import sys
import threading
import traceback
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

from .. import __version__
from ..errors import InputError, RunError, Stopped
from ..process import launcher_logs, outcome
from ..recipe.trust import trusting_code
from ..redaction import remember_secrets
from ..terminal import log, print_error, printable, screen
from ..user_code import with_user_line
from .options import local_path

# Each has a module of its name, with `configure(parser)`.
_COMMANDS = {
    "train": "Train a recipe, or resume its run.",
    "recipes": "List the built-in recipes, print one in full, or translate PaddleSpeech's YAML.",
    "transcribe": "Print the text of recordings, or of a live stream.",
    "synthesize": "Speak a text into a WAV file.",
    "evaluate": "Score a model on some data.",
    "compare": "Show how runs differ in their settings and scores.",
    "tune": "Find a recogniser's best decoding weights on dev data.",
    "export": "Write a run's model in a form to hand on.",
    "data": "Check or audit data, cut long recordings, write a manifest, or pack shards.",
    "cache": "List or prune the cache of features.",
    "ckpt": "List, verify, average, prune or import checkpoints.",
    "doctor": "Check the installation and the devices; under the launcher, the ranks too.",
}
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class _Parser(argparse.ArgumentParser):
    def __init__(self, command: str | None = None, **options: Any) -> None:
        super().__init__(**options)
        self.register("type", Path, local_path)  # Every argument of `type=Path` refuses a URL.
        self._command = command

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        if self._command:
            import_module(f".{self._command}", __package__).configure(self)
            self._command = None
        return super().parse_known_args(args, namespace)

    def error(self, message: str) -> NoReturn:
        if re.match(r"unrecognized arguments: \w", message):
            message += '. A value with a space needs quotes, as in --set "train.stop=3 minutes".'
        super().error(printable(message))  # it may quote a file name


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="paddlespeech-ckpt",
        description="Train speech models on PaddlePaddle, and never lose a run.",
        epilog="Exit codes: 0 done; 2 wrong input; 75 stopped and resumable; 1 anything else.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    parser.set_defaults(trust_code=False)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in _COMMANDS.items():
        commands.add_parser(name, command=name, help=summary, description=summary)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    launcher_logs.close_to_others()
    for argument in sys.argv[1:] if argv is None else argv:
        remember_secrets(argument)
    try:
        return outcome.run_and_record(lambda: _run(argv))
    except Stopped as stop:
        return int(stop.code or 0)
    except (InputError, RunError) as error:
        print_error(with_user_line(f"error: {error}", error))
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the reader of stdout has seen enough
        _discard_stdout()
        return 1
    except OSError as error:
        message = _describe(error)
        text = f"error: {message}" if message else traceback.format_exc().rstrip()
        print_error(with_user_line(text, error))
        try:
            sys.stdout.flush()
        except OSError:  # it is stdout that is full, and Python would try again as it exits
            _discard_stdout()
        return 1
    except Exception as error:  # Python's own traceback would show secrets.
        print_error(with_user_line(traceback.format_exc().rstrip(), error))
        return 1


def _report_failed_thread(failure: threading.ExceptHookArgs) -> None:
    if failure.exc_type is not SystemExit:
        print_error("".join(traceback.format_exception(failure.exc_value)).rstrip())


def _describe(error: OSError) -> str | None:
    """The message for an error of the system, or None if only its traceback can explain it."""
    if error.errno in _NO_ROOM:
        what = f"cannot write {error.filename}" if error.filename else "cannot write"
        return f"{what}: {error.strerror}. Free some space, and run the same command again."
    return f"{error.filename}: {error.strerror}." if error.filename else None


def _discard_stdout() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _run(argv: Sequence[str] | None) -> int:
    arguments = build_parser().parse_args(argv)
    _set_up_output()
    with trusting_code(arguments.trust_code):
        code = arguments.run(arguments) or 0
    sys.stdout.flush()  # here, an error can still be explained
    return code


def _set_up_output() -> None:
    log.setLevel(logging.DEBUG)  # train.log gets all; the screen's handler has a level of its own
    log.propagate = False
    log.addHandler(screen)
    threading.excepthook = _report_failed_thread
    if isinstance(sys.stdout, io.TextIOWrapper):  # results are UTF-8 in any locale
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
