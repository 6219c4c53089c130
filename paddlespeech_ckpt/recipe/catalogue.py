"""The built-in recipes and configs, by name."""

import os
from pathlib import Path

from ..config.document import Located
from ..errors import InputError, suggest
from ..files import builtin_folder


def builtin(kind: str) -> dict[str, Path]:
    """`recipes` or `configs`, by names such as `an4/conformer`."""
    paths = sorted(builtin_folder(kind).glob("*/*.yaml"))
    return {f"{path.parent.name}/{path.stem}": path for path in paths}


def summary(path: Path) -> str:
    """A built-in file's first line, which is a comment."""
    return path.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")


def find(name: str, folder: Path = Path(), kinds: tuple[str, ...] = ("recipes",)) -> Located:
    """A file, relative to `folder`, or else a built-in one."""
    if os.path.isfile(path := folder / name.replace("\\", "/")):
        return Located(path, None)
    known = {key: file for kind in kinds for key, file in builtin(kind).items()}
    if name in known:
        return Located(known[name], name)
    if name in builtin("configs"):
        raise InputError(
            f"'{name}' is a config, which names no data. Write a YAML file with the lines "
            f"'extends: {name}' and 'data: {{train: YOUR_LISTING}}', and give that file instead."
        )
    if name.endswith((".yaml", ".yml")):
        raise InputError(f"there is no file {path}. Check the path.")
    raise InputError(f"'{name}' is neither a YAML file nor a built-in name. {suggest(name, known)}")


def find_parent(name: str, folder: Path) -> Located:
    return find(name, folder, ("configs", "recipes"))
