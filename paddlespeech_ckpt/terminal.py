"""Log messages, progress bars and tables. Text is never interpreted as markup."""

import logging
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

log = logging.getLogger("paddlespeech_ckpt")

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_ERROR_RATES = ("wer", "cer")


def printable(text: str) -> str:
    """Escape control characters, so that text from a data file cannot control the terminal."""
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def say(text: object) -> None:
    """Print a result that may hold file names or text from data."""
    print(printable(str(text)))


def is_interactive() -> bool:
    return sys.stderr.isatty()


class _ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        try:
            # Look up sys.stderr each time, because a live progress bar replaces it.
            print(printable(level + record.getMessage()), file=sys.stderr, flush=True)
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
    """A progress bar on a terminal and one log line elsewhere. Yields `advance(amount)`."""
    from rich import progress as bars
    from rich.console import Console

    if not is_interactive():
        log.info("%s", description)
        yield lambda amount: None
        return
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(),
    )
    with bars.Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(printable(description), total=total)
        yield lambda amount: bar.advance(task, amount)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table that fits the terminal. A pipe gets each row as one line."""
    from .tables import lay_out

    cells = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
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
