"""Options and output that several commands share."""

import argparse
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..process import signals
from ..redaction import without_secrets
from ..storage import was_url
from ..terminal import printable


def add_action(actions: Any, name: str, run: Callable[..., Any]) -> argparse.ArgumentParser:
    """Add an action, such as `ckpt list`, to a command's subparsers. Its help is `run`'s."""
    action = actions.add_parser(name, help=run.__doc__, description=run.__doc__)
    action.set_defaults(run=run)
    return action


def add_overrides(parser: argparse.ArgumentParser, example: str = "optimizer.lr=1e-3") -> None:
    parser.add_argument(
        "--set",
        dest="overrides",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help=f"override a key of the recipe, such as {example}; may be repeated",
    )


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", type=Path, metavar="MODEL", help="a bundle, a run, or a pretrained model"
    )
    parser.add_argument("--device", default="auto", help="auto (default), cpu, gpu, npu, or gpu:N")
    add_trust(parser)


def add_trust(parser: argparse.ArgumentParser) -> None:
    """The flag holds for every model that the command opens."""
    parser.add_argument(
        "--trust-code",
        action="store_true",
        help="let a model with a task of its own run the Python code that it names",
    )


def local_path(text: str, cure: str = "Name a path on a disk, and copy the files.") -> Path:
    """The `type` of an argument that cannot be a URL."""
    if was_url(Path(text)):
        raise argparse.ArgumentTypeError(f"{text} is a URL, which will not do here. {cure}")
    return Path(text)


def source(text: str) -> Any:
    """The `type` of a SOURCE argument: a path or a URL."""
    from ..data.source_keys import as_source

    return as_source(text)


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")


def print_json(value: Any) -> None:
    print(json.dumps(_without_secrets(value), indent=2))


def print_json_line(row: dict[str, Any]) -> None:
    """Print `row` on one line. Its letters are escaped only if it has a control character."""
    shown = _without_secrets(row)
    line = json.dumps(shown, ensure_ascii=False)
    print(line if printable(line) == line else json.dumps(shown))


def _without_secrets(value: Any) -> Any:
    """Each string is cleaned by itself, so that the JSON around it stays whole."""
    if isinstance(value, dict):
        return {_without_secrets(key): _without_secrets(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_secrets(item) for item in value]
    return without_secrets(value) if isinstance(value, str) else value


@contextmanager
def tidy_on_signal() -> Iterator[None]:
    """Let a signal end the command by an exception, so that a partial output is removed."""

    def leave(number: int) -> None:
        raise SystemExit(128 + number)

    with signals.handled(leave):
        yield
