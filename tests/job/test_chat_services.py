"""Alerts against a loopback server that answers as each service is documented to."""

import json
import re
import time
from urllib.parse import parse_qs, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddlespeech_ckpt.job.alerts import webhook as alerts
from tests.support import loopback

TOKEN = "t0ken-0f-the-h00k"
PATHS = {
    "slack": f"/services/T0/B0/{TOKEN}",
    "discord": f"/api/webhooks/123/{TOKEN}?thread_id=7",
    "feishu": f"/open-apis/bot/v2/hook/{TOKEN}",
    "dingtalk": f"/robot/send?access_token={TOKEN}",
    "wecom": f"/cgi-bin/webhook/send?key={TOKEN}",
}
SUCCESS = {
    "slack": "ok",
    "discord": '{"id": "1"}',
    "feishu": '{"code": 0, "msg": "success", "data": {}}',
    "dingtalk": '{"errcode": 0, "errmsg": "ok"}',
    "wecom": '{"errcode": 0, "errmsg": "ok"}',
}
TEXT = {
    "slack": lambda body: body["text"],
    "discord": lambda body: body["content"],
    "feishu": lambda body: body["content"]["text"],
    "dingtalk": lambda body: body["text"]["content"],
    "wecom": lambda body: body["text"]["content"],
}


class Chat(loopback.QuietHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.posts.append((self.path, self.headers, body))
        status, headers, answer = self.server.answers.pop(0)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer.encode())

    do_GET = do_POST


@pytest.fixture
def chat(monkeypatch):
    loopback.forbid_other_hosts(monkeypatch)
    monkeypatch.delenv(alerts.SECRET_VARIABLE, raising=False)
    monkeypatch.delenv(alerts.SERVICE_VARIABLE, raising=False)
    with loopback.serve(Chat) as server:

        def send(service, text="Run a has finished", answers=None, path=None):
            """Returns the query and the body of the last request."""
            server.posts, server.answers = [], answers or [(200, {}, SUCCESS[service])]
            monkeypatch.setenv(alerts.WEBHOOK_VARIABLE, server.address + (path or PATHS[service]))
            alerts.send(text)
            path, _, body = server.posts[-1]
            return parse_qs(urlsplit(path).query), json.loads(body)

        server.send = send
        yield server


@pytest.mark.parametrize(
    ("service", "query", "body"),
    [
        ("slack", {}, {"text": "完了", "mrkdwn": False}),
        (
            "discord",
            {"thread_id": ["7"], "wait": ["true"]},
            {"content": "完了", "allowed_mentions": {"parse": []}},
        ),
        ("feishu", {}, {"msg_type": "text", "content": {"text": "完了"}}),
        (
            "dingtalk",
            {"access_token": [TOKEN]},
            {"msgtype": "text", "text": {"content": "完了"}, "at": {"isAtAll": False}},
        ),
        ("wecom", {"key": [TOKEN]}, {"msgtype": "text", "text": {"content": "完了"}}),
    ],
)
def test_each_service_gets_its_own_payload(chat, caplog, service, query, body):
    assert chat.send(service, "完了") == (query, body)
    [(_, headers, _)] = chat.posts
    assert headers.get_content_type() == "application/json"
    assert re.fullmatch(r"DiscordBot \(\S+, [\d.]+\)", headers["User-Agent"])
    assert not caplog.text


def test_discords_slack_compatible_url_keeps_slacks_format(chat):
    assert "text" in chat.send("slack", path=f"/api/webhooks/123/{TOKEN}/slack")[1]


def test_a_variable_names_the_service_behind_a_relay(chat, monkeypatch, caplog):
    monkeypatch.setenv(alerts.SERVICE_VARIABLE, "Lark")
    assert chat.send("feishu", path="/relay")[1]["msg_type"] == "text"
    monkeypatch.setenv(alerts.SERVICE_VARIABLE, "teams")
    alerts.send("Run a has finished")
    assert len(chat.posts) == 1
    assert "the known services are slack, discord" in caplog.text


def test_signatures_equal_those_of_openssl(chat, monkeypatch):
    monkeypatch.setenv(alerts.SECRET_VARIABLE, "secret")
    monkeypatch.setattr(time, "time", lambda: 1599360473.5)
    # printf '' | openssl dgst -sha256 -hmac $'1599360473\nsecret' -binary | base64
    body = chat.send("feishu")[1]
    assert (body["timestamp"], body["sign"]) == (
        "1599360473",
        "q4jswNiMy51J5JuQV566yJat0/lQ/c+22kINzUgKsGU=",
    )
    # printf '1599360473500\nsecret' | openssl dgst -sha256 -hmac secret -binary | base64
    assert chat.send("dingtalk")[0] == {
        "access_token": [TOKEN],
        "timestamp": ["1599360473500"],
        "sign": ["Oi2emhG9dfltztapaLXh249Cm5XKeLGBN/QJeuXnjbg="],
    }


@pytest.mark.parametrize(
    ("service", "answer", "reason"),
    [
        ("feishu", {"code": 19021, "msg": "sign match fail"}, "error 19021: sign match fail"),
        ("dingtalk", {"errcode": 310000, "errmsg": "keywords not in content"}, "310000: keywords"),
        ("wecom", {"errcode": 93000, "errmsg": f"invalid key {TOKEN} SECabc"}, "93000: invalid"),
        ("wecom", "Please log in", "did not come from the chat service"),
    ],
)
def test_a_failure_inside_http_200_is_reported(chat, caplog, monkeypatch, service, answer, reason):
    monkeypatch.setenv(alerts.SECRET_VARIABLE, "SECabc")
    chat.send(service, answers=[(200, {}, json.dumps(answer))])
    assert "the alert was not delivered" in caplog.text
    assert reason in caplog.text
    assert TOKEN not in caplog.text
    assert "SECabc" not in caplog.text


def test_a_rate_limit_is_waited_out_only_if_it_is_short(chat, caplog):
    chat.send("discord", answers=[(429, {"Retry-After": "0.1"}, ""), (200, {}, "{}")])
    assert (len(chat.posts), caplog.text) == (2, "")
    chat.send("slack", answers=[(429, {"Retry-After": "30"}, "")])
    assert "HTTP 429" in caplog.text


def test_a_redirect_is_not_taken_for_a_delivery(chat, caplog):
    chat.send("slack", answers=[(302, {"Location": "/login"}, ""), (200, {}, "")])
    assert len(chat.posts) == 1
    assert "HTTP 302" in caplog.text


@pytest.mark.parametrize("service", ["slack", "feishu", "dingtalk", "wecom"])
def test_a_text_mentions_nobody_and_shows_no_token(chat, service):
    mentions = ["@all", "<@U1>", "@13800000000", "@所有人"]
    mentions += {"slack": ["<!channel>"], "feishu": ['<at user_id="all">']}.get(service, [])
    text = TEXT[service](chat.send(service, " ".join([*mentions, TOKEN]))[1])
    assert [word for word in (*mentions, TOKEN) if word in text] == []


def test_discord_shows_markdown_as_written(chat):
    assert chat.send("discord", "__init__ *a*")[1]["content"] == r"\_\_init\_\_ \*a\*"


@given(
    service=st.sampled_from(list(PATHS)),
    piece=st.text(st.sampled_from('a错😀&<@_"\x01\n\udc80'), min_size=1, max_size=3),
    repeats=st.sampled_from([1, 700, 2000, 30000]),
)
def test_any_text_fits_the_limit_and_keeps_both_ends(chat, service, piece, repeats):
    sent = f"Run a has failed: {piece * repeats}\nBest dev/wer: 0.1 at step 7"
    text = TEXT[service](chat.send(service, sent)[1])
    assert text.startswith("Run a has failed: ")
    assert text.endswith("\nBest dev/wer: 0.1 at step 7")
    size, limit = {
        "slack": (len(text), 4000),
        "discord": (len(text.encode("utf-16-le")) // 2, 2000),
        "feishu": (len(chat.posts[0][2]), 20000),
        "dingtalk": (len(chat.posts[0][2]), 20000),
        "wecom": (len(text.encode()), 2048),
    }[service]
    assert size <= limit
