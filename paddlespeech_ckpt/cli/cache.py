"""List or prune the cache of features."""

import argparse
import time
from dataclasses import asdict
from pathlib import Path

from rich.filesize import decimal

from ..data.cache.maintenance import CacheFolder, list_cache, remove, unused_since
from ..errors import InputError
from ..files import cache_home
from ..terminal import log, print_table, say
from .options import add_action, add_json, print_json

_SECONDS_PER_DAY = 86400
_SETTINGS_WIDTH = 120


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)
    listing = add_action(actions, "list", run_list)
    prune = add_action(actions, "prune", run_prune)
    for action in (listing, prune):
        action.add_argument(
            "folder",
            type=Path,
            nargs="?",
            metavar="FOLDER",
            help="the cache, if your recipes set data.cache",
        )
        add_json(action)
    prune.add_argument(
        "--unused-days",
        type=float,
        default=30,
        metavar="DAYS",
        help="remove what no run has used for this long (default: 30); 0 removes all features",
    )
    prune.add_argument("--dry-run", action="store_true", help="only show what would be removed")


def run_list(arguments: argparse.Namespace) -> None:
    """Show what the cache holds, how large it is and when it was last used."""
    root = _root(arguments.folder)
    _show(root, list_cache(root), "The cache holds", arguments.json)


def run_prune(arguments: argparse.Namespace) -> None:
    """Remove features that have not been used lately. Downloaded corpora stay."""
    if not arguments.unused_days >= 0:  # written this way to refuse NaN too
        raise InputError(f"--unused-days is {arguments.unused_days:g}. Give 0 or more days.")
    root = _root(arguments.folder)
    removed = []
    for folder in unused_since(root, time.time() - arguments.unused_days * _SECONDS_PER_DAY):
        if arguments.dry_run or remove(folder):
            removed.append(folder)
        else:
            log.info("%s stays, because a run is filling it.", folder.path)
    _show(root, removed, "Would remove" if arguments.dry_run else "Removed", arguments.json)


def _root(folder: Path | None) -> Path:
    if folder and not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the folder that data.cache names.")
    return folder or cache_home()


def _show(root: Path, folders: list[CacheFolder], summary: str, as_json: bool) -> None:
    if as_json:
        print_json([asdict(folder) | {"path": str(folder.path)} for folder in folders])
        return
    rows = [
        (
            folder.path.relative_to(root),
            folder.kind,
            decimal(folder.size),
            time.strftime("%F %R", time.localtime(folder.last_used)) if folder.last_used else "",
            _shorten(folder.settings),
        )
        for folder in folders
    ]
    if rows:
        print_table(("folder", "kind", "size", "last used", "settings"), rows)
    say(f"{summary} {decimal(sum(folder.size for folder in folders))} in {root}.")


def _shorten(text: str) -> str:
    return text if len(text) <= _SETTINGS_WIDTH else f"{text[:_SETTINGS_WIDTH]}..."
