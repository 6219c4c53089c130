"""Runs a command on a real terminal of 80 columns."""

import os
import pty
import subprocess
import sys
from contextlib import suppress

from rich.cells import cell_len


def on_terminal(*arguments):
    """What the command shows. No line may be wider than the terminal."""
    screen, terminal = pty.openpty()
    line, shown = [sys.executable, "-m", "paddlespeech_ckpt", *map(str, arguments)], b""
    with subprocess.Popen(line, stdout=terminal, env=os.environ | {"COLUMNS": "80"}) as process:
        os.close(terminal)
        with suppress(OSError):  # the end of the output
            while part := os.read(screen, 4096):
                shown += part
    os.close(screen)
    text = shown.decode().replace("\r\n", "\n")
    assert process.returncode == 0
    assert max(map(cell_len, text.splitlines())) <= 80, text
    return text
