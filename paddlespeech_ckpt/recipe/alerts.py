"""Tells a Slack-compatible webhook how a run has ended."""

import json
import os
import re
import threading
import urllib.request

from ..terminal import log

WEBHOOK_VARIABLE = "PADDLESPEECH_CKPT_WEBHOOK"
_TIMEOUT_SECONDS = 5
_LONGEST_TEXT = 1500


def send(text: str) -> None:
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
