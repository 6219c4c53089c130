"""This rank's address, and the network interface that gloo should use for it."""

import fcntl
import os
import socket
import struct
import sys
from contextlib import suppress

_SIOCGIFADDR = 0x8915  # Linux's request for the IPv4 address of an interface
_ADDRESS_IN_REPLY = slice(20, 24)


def own_address() -> str:
    """The address that the launcher gave this rank, which is its `--host` if that was set."""
    return os.environ.get("PADDLE_CURRENT_ENDPOINT", "").rpartition(":")[0]


def interface_with(address: str) -> str | None:
    """The name of the interface whose IPv4 address is `address`, or None if there is none."""
    if sys.platform != "linux":
        return None
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as handle:
        for _, name in socket.if_nameindex():
            with suppress(OSError):  # The interface has no IPv4 address.
                reply = fcntl.ioctl(handle, _SIOCGIFADDR, struct.pack("256s", os.fsencode(name)))
                if socket.inet_ntoa(reply[_ADDRESS_IN_REPLY]) == address:
                    return name
    return None


def choose_gloo_interface() -> None:
    """Make gloo use this rank's address, unless the user has set GLOO_SOCKET_IFNAME.

    Left alone, gloo resolves the host name, which often gives an address that no peer can reach.
    """
    if not os.environ.get("GLOO_SOCKET_IFNAME") and (name := interface_with(own_address())):
        os.environ["GLOO_SOCKET_IFNAME"] = name
