"""Tells a Slack-compatible webhook how a run has ended."""

import json
import os
import re
import threading
import urllib.request
from contextlib import suppress

from ..checkpoint.retention import Retention
from ..checkpoint.store import Store
from ..errors import InputError
from ..runtime import signals
from ..terminal import log

WEBHOOK_VARIABLE = "PADDLESPEECH_CKPT_WEBHOOK"
_TIMEOUT_SECONDS = 5
_LONGEST_TEXT = 1500


def announce(store: Store, ranking: Retention, step: int | None, event: str) -> None:
    text = f"Run {store.run.absolute().name}{'' if step is None else f' at step {step}'} {event}"
    with suppress(InputError, OSError, IndexError):  # it may have no checkpoint to speak of
        best = ranking.ranked(store.records())[0]
        value = best.metrics[ranking.metric or ""]
        text += f"\nBest {ranking.metric}: {value:.4g} at step {best.iteration}"
    with signals.handled(lambda number: None):  # the launcher repeats its SIGTERM
        _send(text)


def _send(text: str) -> None:
    """Post within the time-out. Never raises, and never shows the secret URL."""
    url = os.environ.get(WEBHOOK_VARIABLE, "").strip()
    if not url:
        return
    body = {"text": _defused(text.replace(url, "[webhook]")[:_LONGEST_TEXT]), "mrkdwn": False}
    problem: list[str | None] = [f"no answer in {_TIMEOUT_SECONDS} s"]

    def post() -> None:
        try:
            if not url.startswith(("http://", "https://")):
                raise ValueError
            headers = {"Content-Type": "application/json"}
            request = urllib.request.Request(url, json.dumps(body).encode(), headers)
            urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS).close()
            problem[0] = None
        except Exception as error:  # its message may hold the URL
            problem[0] = f"HTTP {error.code}" if hasattr(error, "code") else type(error).__name__

    # On a thread, since a socket's time-out covers neither a name lookup nor a trickling answer.
    thread = threading.Thread(target=post, daemon=True)
    thread.start()
    thread.join(_TIMEOUT_SECONDS)
    if problem[0]:
        log.warning("the alert was not delivered (%s). Check %s.", problem[0], WEBHOOK_VARIABLE)


def _defused(text: str) -> str:
    """Slack pings on <!channel>, and its kin on @channel; a zero-width space breaks the latter."""
    escaped = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"@(?=\w)", "@\u200b", escaped)
