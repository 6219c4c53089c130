"""Takes secrets out of text. Every message, log line, error, table and alert passes through here.

A URL is recognised by its shape, also after `Path` has turned its `//` into `/`. A library may
quote a secret without its URL, so the secrets that this process was given are remembered too.
"""

import os
import re
from urllib.parse import unquote

_AFTER_SCHEME = r"(?<=\w\w):/+"
# A secret key may hold a slash. Where hosts have ports, `host:9000/a@b` is not a password.
S3_KEYS = re.compile(r"\b(s3a?:/+)([^\s/:@]*):(\S*)@", re.IGNORECASE)
_PASSWORD = re.compile(rf"({_AFTER_SCHEME})[^\s/:@]*:(?!\d+/)(\S*)@")
_HTTP_TOKEN = re.compile(r"\b(https?:/+)([^\s/@]*)@", re.IGNORECASE)
# The punctuation after a query belongs to the sentence.
_QUERY = re.compile(rf"({_AFTER_SCHEME}[^\s?]*)\?([^\s'\"=]*=[^\s'\"]*)(?<![.,:;)])")
# In each pattern, the first group is kept and the others are secret.
_PATTERNS = (S3_KEYS, _PASSWORD, _HTTP_TOKEN, _QUERY)
_SECRET_PARAMETER = re.compile(
    r"(?:sig|signature|token|key|secret|credential)=([^&#]+)", re.IGNORECASE
)

_SECRET_VARIABLE = re.compile(
    r"(AWS|AZURE|FSSPEC|GOOGLE|HF)_.*(KEY|SECRET|TOKEN|PASSWORD|STRING).*(?<!_FILE)(?<!_PATH)"
)
_MIN_SECRET_LENGTH = 8  # Shorter values are switches, such as "true".
_HIDDEN = "[hidden]"

_given_secrets: set[str] = set()


def without_credentials(text: str) -> str:
    """Return `text` without the passwords, tokens and signed queries of the URLs in it.

    The result depends on `text` alone, so it can be stored, or name a folder of the cache.
    """
    for pattern in _PATTERNS:
        text = pattern.sub(r"\1", text)
    return text


def remember_secrets(text: str) -> None:
    """From now on, hide the credentials of the URLs in `text` wherever they appear."""
    for pattern in _PATTERNS:
        for match in pattern.finditer(text):
            for secret in (*match.groups()[1:], *_SECRET_PARAMETER.findall(match[0])):
                _given_secrets.update((secret, unquote(secret)))
        text = pattern.sub(r"\1", text)


def without_secrets(text: str) -> str:
    """Return `text` as it may be shown: without credentials, and without any known secret."""
    text = without_credentials(text)
    secrets = [os.environ[name] for name in os.environ if _SECRET_VARIABLE.fullmatch(name)]
    secrets += _given_secrets
    for secret in sorted(secrets, key=len, reverse=True):  # One may be a part of another.
        if len(secret) >= _MIN_SECRET_LENGTH:
            text = text.replace(secret, _HIDDEN)
    return text
