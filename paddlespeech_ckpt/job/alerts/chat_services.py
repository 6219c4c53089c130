"""Each chat service's rules for a webhook: its payload, its signature and its way to refuse."""

import base64
import hmac
import json
import re
from typing import Any
from urllib.parse import urlencode, urlsplit

Payload = dict[str, Any]

_ZERO_WIDTH_SPACE = "\u200b"


class ChatService:
    """What the services have in common. Each subclass holds one service's differences."""

    # A service is recognised by the URL's path, which a relay or a private installation keeps.
    path: re.Pattern[str] | None = None
    # Of the escaped text in UTF-8. Feishu and DingTalk take a body of 20,000 bytes, and JSON
    # writes a control character in six. Slack asks for at most 4,000 characters.
    max_bytes = 3000
    # Where the JSON of an answer has its code, which is 0 for a success, and its reason.
    code_keys: tuple[str, ...] = ()
    message_key = "errmsg"

    def escape(self, text: str) -> str:
        """Return `text` in a form that is shown as written and mentions nobody."""
        return re.sub(r"@(?=\w)", f"@{_ZERO_WIDTH_SPACE}", text)

    def request(self, url: str, text: str, secret: str, now: float) -> tuple[str, Payload]:
        """Return the URL and the JSON body that post a message.

        Args:
            url: The webhook as the user gave it.
            text: The message, already escaped and shortened.
            secret: The signing secret, or "" if there is none.
            now: Seconds since the Unix epoch.
        """
        raise NotImplementedError

    def refusal(self, answer: bytes) -> str | None:
        """Return the failure that the body of an HTTP 200 reports, or None for a success."""
        if not self.code_keys:
            return None
        try:
            fields = dict(json.loads(answer))
        except (ValueError, TypeError):
            fields = {}
        codes = [str(fields[key]) for key in self.code_keys if key in fields]
        if not codes:  # a proxy's login page, for example
            return "the answer did not come from the chat service"
        if "0" in codes:
            return None
        return f"error {codes[0]}: {fields.get(self.message_key, 'no reason given')}"


class Slack(ChatService):
    """Also the services that accept Slack's format, such as Mattermost."""

    def escape(self, text: str) -> str:
        return super().escape(text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;"))

    def request(self, url: str, text: str, secret: str, now: float) -> tuple[str, Payload]:
        return url, {"text": text, "mrkdwn": False}


class Discord(ChatService):
    # With /slack appended, the URL takes Slack's format and must not match.
    path = re.compile(r"/api(/v\d+)?/webhooks/\d+/[^/]+/?$")
    max_bytes = 2000  # the limit is 2,000 characters, and none is shorter than a byte

    def escape(self, text: str) -> str:
        return re.sub(r"[\\*_~|`<>#\[]", r"\\\g<0>", text)

    def request(self, url: str, text: str, secret: str, now: float) -> tuple[str, Payload]:
        # Without `wait`, Discord reports success even for a message that it does not save.
        return _with_query(url, wait="true"), {"content": text, "allowed_mentions": {"parse": []}}


class Feishu(ChatService):
    """Also Lark, its international edition."""

    path = re.compile(r"/open-apis/bot/v2/hook/")
    code_keys = ("code", "StatusCode")  # Older servers report a success with the second alone.
    message_key = "msg"

    def escape(self, text: str) -> str:
        # A mention is a tag within the text: <at user_id="all">.
        return super().escape(text.replace("<", f"<{_ZERO_WIDTH_SPACE}"))

    def request(self, url: str, text: str, secret: str, now: float) -> tuple[str, Payload]:
        payload: Payload = {"msg_type": "text", "content": {"text": text}}
        if secret:
            seconds = str(int(now))
            payload["timestamp"] = seconds
            payload["sign"] = _signature(key=f"{seconds}\n{secret}", message="")
        return url, payload


class DingTalk(ChatService):
    path = re.compile(r"/robot/send/?$")
    code_keys = ("errcode",)

    def request(self, url: str, text: str, secret: str, now: float) -> tuple[str, Payload]:
        if secret:
            milliseconds = str(int(now * 1000))
            sign = _signature(key=secret, message=f"{milliseconds}\n{secret}")
            url = _with_query(url, timestamp=milliseconds, sign=sign)
        return url, {"msgtype": "text", "text": {"content": text}, "at": {"isAtAll": False}}


class WeCom(ChatService):
    path = re.compile(r"/cgi-bin/webhook/send/?$")
    code_keys = ("errcode",)
    max_bytes = 2048

    def escape(self, text: str) -> str:
        # A mention is <@userid>, and an id may begin with any character.
        return text.replace("@", f"@{_ZERO_WIDTH_SPACE}")

    def request(self, url: str, text: str, secret: str, now: float) -> tuple[str, Payload]:
        return url, {"msgtype": "text", "text": {"content": text}}


SERVICES: dict[str, ChatService] = {
    "slack": Slack(),
    "discord": Discord(),
    "feishu": Feishu(),
    "lark": Feishu(),
    "dingtalk": DingTalk(),
    "wecom": WeCom(),
}


def service_at(url: str) -> ChatService:
    """Return the service whose webhooks look like `url`. Any other URL gets Slack's format."""
    path = urlsplit(url).path
    for service in SERVICES.values():
        if service.path and service.path.search(path):
            return service
    return SERVICES["slack"]


def _signature(key: str, message: str) -> str:
    return base64.b64encode(hmac.digest(key.encode(), message.encode(), "sha256")).decode()


def _with_query(url: str, **values: str) -> str:
    """Set `values` in the URL's query, and leave its other parameters exactly as written."""
    parts = urlsplit(url)
    kept = [item for item in parts.query.split("&") if item and item.split("=")[0] not in values]
    return parts._replace(query="&".join([*kept, urlencode(values)])).geturl()
