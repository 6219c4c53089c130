"""The code blocks of the manual's pages, and a way to run their commands."""

import os
import re
import runpy
import shlex
import subprocess
import sys

from .processes import command


def blocks(page, *languages):
    return re.findall(
        rf"```(?:{'|'.join(languages)})\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL
    )


def commands(page, *languages):
    lines = "".join(blocks(page, *languages)).replace("\\\n", " ").splitlines()
    return [
        words for line in lines if (words := shlex.split(line.removeprefix("$ "), comments=True))
    ]


def write_files(page, folder):
    """Save each Python or YAML block under the name in its first line."""
    for block in blocks(page, "python", "yaml"):
        (folder / block.split()[1]).write_text(block)


def run_in(folder, words):
    """Run one of a page's commands. Give this to a `Process`, since it changes the folder."""
    os.chdir(folder)
    if words[0] == "awk":
        return subprocess.call(words)
    if words[0] != "python":
        return command(*words[1:])
    is_module = words[1] == "-m"
    sys.argv = words[2:] if is_module else words[1:]
    (runpy.run_module if is_module else runpy.run_path)(sys.argv[0], run_name="__main__")
    return 0
