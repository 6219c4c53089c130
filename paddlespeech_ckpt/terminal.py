"""Log messages, progress bars and tables. They show no secret, and text is never markup."""

import logging
import re
import shutil
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from .redaction import without_secrets

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029]")
_SEPARATORS = re.compile(r"[\t\n]")
_ERROR_RATES = ("wer", "cer")
_SECONDS_BETWEEN_PROGRESS_LINES = 60


def _remove_secrets(record: logging.LogRecord) -> bool:
    """A filter of the logger itself, so it also covers the handlers of a user's program."""
    record.msg = without_secrets(record.getMessage())
    record.args = ()
    if record.exc_info:
        trace = "".join(traceback.format_exception(*record.exc_info))
        record.exc_text = without_secrets(trace.rstrip())
        record.exc_info = None
    return True


log = logging.getLogger("paddlespeech_ckpt")
log.addFilter(_remove_secrets)


def _escape(match: re.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()


def printable(text: str) -> str:
    """Remove secrets, and escape control characters so that text cannot control the terminal."""
    return _CONTROL.sub(_escape, without_secrets(text))


def one_line(text: object) -> str:
    """Like `printable`, and tabs and newlines are escaped too, so it cannot forge a row."""
    return _SEPARATORS.sub(_escape, printable(str(text)))


def say(*fields: object) -> None:
    """Print one line of results, with a tab between its fields. They may come from data."""
    print("\t".join(map(one_line, fields)))


def print_error(text: str) -> None:
    """Print a message of one line or more on stderr."""
    print(printable(text), file=sys.stderr, flush=True)


def is_interactive() -> bool:
    return sys.stderr.isatty()


class _ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        try:
            # Look up sys.stderr each time, because a live progress bar replaces it.
            print_error(level + record.getMessage())
        except OSError:  # a closed terminal must not end a run
            self.handleError(record)


screen = _ConsoleHandler(logging.INFO)


def show_log() -> None:
    """Show the package's messages on stderr, unless the program has set up logging itself."""
    if log.level == logging.NOTSET:
        log.setLevel(logging.INFO)
    if not log.hasHandlers():
        log.addHandler(screen)


class _LogFileHandler(logging.FileHandler):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))  # the log is read on a terminal too

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # from creating the file, which `handleError` does not cover
            super().emit(record)

    def handleError(self, record: logging.LogRecord) -> None:
        """Ignore the error. The next checkpoint save reports a full disk and what to do."""


@contextmanager
def log_to_file(path: Path) -> Iterator[None]:
    """Append every message to `path`, which is created by the first one."""
    handler = _LogFileHandler(path, encoding="utf-8", errors="backslashreplace", delay=True)
    handler.setFormatter(logging.Formatter("[%(asctime)s] [%(levelname)s] %(message)s"))
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
        with suppress(OSError):
            handler.close()


@contextmanager
def progress(description: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """A progress bar on a terminal and a few log lines elsewhere. Yields `advance(amount)`."""
    from rich import progress as bars
    from rich.console import Console

    if not is_interactive():
        log.info("%s", description)
        yield _ProgressLines(description, total).advance
        return
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(),
    )
    with bars.Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(one_line(description), total=total)
        yield lambda amount: bar.advance(task, amount)


class _ProgressLines:
    def __init__(self, description: str, total: float | None) -> None:
        self._description = description
        self._total = total
        self._done = 0.0
        self._last_line = time.monotonic()

    def advance(self, amount: float) -> None:
        self._done += amount
        if self._total and time.monotonic() - self._last_line >= _SECONDS_BETWEEN_PROGRESS_LINES:
            self._last_line = time.monotonic()
            log.info("%s: %.0f%%", self._description, 100 * self._done / self._total)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table that fits the terminal. A pipe gets each row as one line."""
    from .tables import lay_out

    cells = [[one_line(cell) for cell in row] for row in (header, *rows)]
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    print(lay_out(cells, width))


def format_score(name: str, value: float) -> str:
    """A score as it is shown, with error rates such as `wer` and `dev/cer` in percent."""
    return f"{value:.2%}" if name.rpartition("/")[2] in _ERROR_RATES else f"{value:.4g}"


def describe_scores(scores: dict[str, object]) -> str:
    """The main figures of a result in one line, with error rates in percent."""
    return ", ".join(
        f"{name.upper() if name in _ERROR_RATES else name} {format_score(name, value)}"
        for name, value in scores.items()
        if isinstance(value, float)
    )
