import os
import socket

import psutil
import pytest

from paddlespeech_ckpt.distributed import network


def test_interfaces_agree_with_psutil():
    expected = {}
    for name, entries in psutil.net_if_addrs().items():
        addresses = [entry.address for entry in entries if entry.family == socket.AF_INET]
        if addresses and ":" not in name:
            expected[addresses[0]] = name
    assert expected["127.0.0.1"] == "lo"
    assert {address: network.interface_with(address) for address in expected} == expected


@pytest.mark.parametrize(
    ("endpoint", "users_choice", "expected"),
    [("127.0.0.1:6000", "", "lo"), ("127.0.0.1:6000", "ib0", "ib0"), ("127.0.1.1:6000", "", "")],
)
def test_gloo_follows_the_ranks_address_unless_told(monkeypatch, endpoint, users_choice, expected):
    monkeypatch.setenv("PADDLE_CURRENT_ENDPOINT", endpoint)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", users_choice)
    network.choose_gloo_interface()
    assert os.environ["GLOO_SOCKET_IFNAME"] == expected
