"""Keeps a worker process from outliving the run that started it."""

import multiprocessing
import os
import threading
from collections.abc import Callable


def exit_with_parent(clean_up: Callable[[], object] = lambda: None) -> None:
    """In a child of `multiprocessing`: call `clean_up` and exit once the parent is gone."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            try:
                clean_up()
            finally:
                os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
