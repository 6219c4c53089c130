"""Tells a chat service's webhook how a run has ended."""

import json
import os
import threading
import time
import urllib.error
import urllib.request
from contextlib import suppress
from http import HTTPStatus
from urllib.parse import parse_qsl, urlsplit

from ... import __version__
from ...checkpoint.store import Store
from ...errors import InputError
from ...process import signals
from ...redaction import without_secrets
from ...terminal import log
from .chat_services import SERVICES, ChatService, service_at

WEBHOOK_VARIABLE = "PADDLESPEECH_CKPT_WEBHOOK"
SECRET_VARIABLE = "PADDLESPEECH_CKPT_WEBHOOK_SECRET"
SERVICE_VARIABLE = "PADDLESPEECH_CKPT_WEBHOOK_SERVICE"

_TIMEOUT_SECONDS = 5
_MAX_ANSWER_BYTES = 1 << 16
_MAX_REASON_LENGTH = 300
_MIN_TOKEN_LENGTH = 8  # shorter parts of a URL are ordinary words, such as "send"
_HEADERS = {
    "Content-Type": "application/json; charset=utf-8",
    # Discord demands this form, also at its Slack-compatible URLs. The others accept any agent.
    "User-Agent": f"DiscordBot (paddlespeech-ckpt, {__version__})",
}


def announce(store: Store, step: int | None, event: str) -> None:
    """Post an alert about a run, if a webhook is set.

    Args:
        store: The run's checkpoints, from which its name and best metric are taken.
        step: The step that the run has reached, or None if it has not begun to train.
        event: The end of the sentence, such as "has finished".
    """
    text = f"Run {store.run.absolute().name}{'' if step is None else f' at step {step}'} {event}"
    with suppress(InputError, OSError, IndexError):  # it may have no checkpoint to speak of
        ranking = store.retention()
        best = ranking.ranked(store.records())[0]
        value = best.metrics[ranking.metric or ""]
        text += f"\nBest {ranking.metric}: {value:.4g} at step {best.iteration}"
    with signals.handled(lambda number: None):  # the launcher repeats its SIGTERM
        send(text)


def send(text: str) -> None:
    """Post `text` within the time-out. A failure is a warning that shows no secret."""
    url = os.environ.get(WEBHOOK_VARIABLE, "").strip()
    if not url:
        return
    secret = os.environ.get(SECRET_VARIABLE, "").strip()
    name = os.environ.get(SERVICE_VARIABLE, "").strip().lower()
    if name and name not in SERVICES:
        _warn(f"the known services are {', '.join(SERVICES)}", SERVICE_VARIABLE)
        return
    problem: str | None = f"no answer in {_TIMEOUT_SECONDS} s"

    def deliver() -> None:
        nonlocal problem
        try:
            service = SERVICES[name] if name else service_at(url)
            message = _fit(_redact(text, url, secret), service)
            refusal = _post(service, url, message, secret)
            problem = refusal and _redact(refusal, url, secret)[:_MAX_REASON_LENGTH]
        except Exception as error:  # only its type is shown, since its message may hold the URL
            cause = getattr(error, "reason", None)
            problem = type(cause if isinstance(cause, Exception) else error).__name__

    # On a thread, since a socket's time-out covers neither a name lookup nor a trickling answer.
    thread = threading.Thread(target=deliver, daemon=True)
    thread.start()
    thread.join(_TIMEOUT_SECONDS)
    if problem:
        _warn(problem, f"{WEBHOOK_VARIABLE}, and {SECRET_VARIABLE} if the bot checks signatures")


def _warn(problem: str, variables: str) -> None:
    log.warning("the alert was not delivered (%s). Check %s.", problem, variables)


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would follow a redirect with a GET, lose the message, and report a success."""

    def redirect_request(self, *arguments: object, **keywords: object) -> None:
        return None


def _post(service: ChatService, url: str, text: str, secret: str) -> str | None:
    """Return why the service refused the message, or None if it took it."""
    if urlsplit(url).scheme not in ("http", "https"):
        return "the URL must begin with https:// or http://"
    opener = urllib.request.build_opener(_NoRedirects)
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while True:
        address, payload = service.request(url, text, secret, time.time())
        body = json.dumps(payload, ensure_ascii=False).encode()
        request = urllib.request.Request(address, body, _HEADERS)
        try:
            with opener.open(request, timeout=_TIMEOUT_SECONDS) as response:
                return service.refusal(response.read(_MAX_ANSWER_BYTES))
        except urllib.error.HTTPError as error:
            error.close()
            pause = _requested_pause(error)
            if pause is None or time.monotonic() + pause >= deadline:
                return f"HTTP {error.code}"
            time.sleep(pause)


def _requested_pause(error: urllib.error.HTTPError) -> float | None:
    """The seconds after which a rate limit allows another try. Slack and Discord state them."""
    if error.code == HTTPStatus.TOO_MANY_REQUESTS:
        with suppress(ValueError):
            return max(0.5, float(error.headers.get("Retry-After", "")))
    return None


def _redact(text: str, url: str, secret: str) -> str:
    """Remove every secret, also the webhook's own, which an error message may quote."""
    parts = urlsplit(url)
    tokens = [parts.path.rstrip("/").rpartition("/")[2]]
    tokens += [value for _, value in parse_qsl(parts.query)]
    for hidden in (url, secret, *(token for token in tokens if len(token) >= _MIN_TOKEN_LENGTH)):
        if hidden:
            text = text.replace(hidden, "[webhook]")
    return without_secrets(text)


def _fit(text: str, service: ChatService) -> str:
    """Escape `text`, and cut from its middle until it fits: its end has the best metric."""
    text = text.encode(errors="backslashreplace").decode()  # a file name need not be Unicode
    escaped = service.escape(text)
    kept = min(len(text), service.max_bytes)
    while len(escaped.encode()) > service.max_bytes:
        kept = kept * 9 // 10
        tail = kept // 4
        escaped = service.escape(f"{text[: kept - tail]} ... {text[-tail:]}")
    return escaped
