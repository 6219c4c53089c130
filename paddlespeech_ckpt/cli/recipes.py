"""List the built-in recipes, print one in full, or translate a YAML file of PaddleSpeech."""

import argparse
from pathlib import Path

from ..recipe import catalogue
from ..recipe.loading import load_recipe
from ..recipe.paddlespeech_yaml import translate
from ..terminal import print_table, printable
from .options import add_overrides, add_trust


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="a built-in name or a YAML file")
    add_overrides(parser)
    add_trust(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    if arguments.name:
        translated = translate(Path(arguments.name), arguments.overrides)
        text = translated or load_recipe(arguments.name, arguments.overrides).as_yaml()
        print(printable(text), end="")
        return
    recipes = catalogue.builtin("recipes").items()
    print_table(("recipe", "what it trains"), ((name, catalogue.summary(p)) for name, p in recipes))
