"""The arguments that several benchmarks take."""

import argparse
import sys
from pathlib import Path


def parser_of(module: str) -> argparse.ArgumentParser:
    """Return a parser for the benchmark whose `__name__` is `module`. Its docstring is the help."""
    package, _, name = module.rpartition(".")
    return argparse.ArgumentParser(
        prog=f"python -m {package} {name}",
        description=sys.modules[module].__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )


def absolute_path(text: str) -> Path:
    """Return `text` as a path that also holds in a process with another working folder."""
    return Path(text).absolute()


def add_corpus(parser: argparse.ArgumentParser, name: str = "CMU AN4") -> None:
    parser.add_argument("--corpus", type=absolute_path, required=True, help=f"the folder of {name}")


def add_run(parser: argparse.ArgumentParser) -> None:
    """Add a trained model, and the split of its corpus to measure on."""
    parser.add_argument("run", type=Path, help="a run's folder, or its model")
    parser.add_argument("--split", default="test")
