"""Lets several ranks meet on this machine without Paddle's launcher. The tests use it too."""

import socket
from contextlib import ExitStack

_HOST = "127.0.0.1"


def free_ports(count: int) -> list[int]:
    """Return different ports on which nothing listens now."""
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server((_HOST, 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def rank_environments(count: int, kind: str = "cpu") -> list[dict[str, str]]:
    """Return what the launcher would tell each of `count` ranks. A single rank needs nothing.

    `kind` is "cpu", or the name of a plug-in of which each rank gets one device.
    """
    if count == 1:
        return [{}]
    master, *endpoints = (f"{_HOST}:{port}" for port in free_ports(count + 1))
    return [
        {
            "PADDLE_MASTER": master,
            "PADDLE_TRAINER_ID": str(rank),
            "PADDLE_TRAINERS_NUM": str(count),
            "PADDLE_TRAINER_ENDPOINTS": ",".join(endpoints),
            "PADDLE_CURRENT_ENDPOINT": endpoints[rank],
            "PADDLE_DISTRI_BACKEND": "gloo" if kind == "cpu" else "xccl",
        }
        | ({} if kind == "cpu" else {f"FLAGS_selected_{kind}s": str(rank)})
        for rank in range(count)
    ]
