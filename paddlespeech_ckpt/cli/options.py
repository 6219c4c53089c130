"""Options and output that several commands share."""

import argparse
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..runtime import signals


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
    parser.add_argument("--device", default="auto", help="auto (default), cpu, gpu or gpu:N")


def source(text: str) -> Any:
    """The `type` of a SOURCE argument: a path or a URL."""
    from ..data.source_keys import as_source

    return as_source(text)


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


@contextmanager
def tidy_on_signal() -> Iterator[None]:
    """Let a signal end the command by an exception, so that a partial output is removed."""

    def leave(number: int) -> None:
        raise SystemExit(128 + number)

    with signals.handled(leave):
        yield
