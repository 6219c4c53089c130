"""Finds out which rank has died, which the error of a failed collective does not say.

Every rank keeps a listening socket open. The kernel accepts connections to it for as long as the
process lives, however busy that is, so a refused connection means a dead rank.
"""

import atexit
import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from ..errors import PeerLost, abridge
from ..process.environment import rank
from .network import own_address

_CONNECT_SECONDS = 3.0
_EXIT_SECONDS = 1.0  # A dying process does not close all of its sockets at the same moment.


@dataclass(frozen=True)
class Peer:
    """Where a rank listens."""

    rank: int
    hostname: str
    address: str
    port: int

    def __str__(self) -> str:
        return f"rank {self.rank} on {self.hostname} ({self.address})"

    def send(self, message: bytes = b"") -> bool:
        """Connect to the rank and leave `message` there. Returns whether the rank is alive."""
        try:
            with socket.create_connection((self.address, self.port), _CONNECT_SECONDS) as link:
                link.sendall(message)
        except OSError:
            return False
        return True


class Peers:
    """This rank's listening socket, and the addresses of the other ranks."""

    def __init__(self) -> None:
        address = own_address()
        try:
            self._listener = socket.create_server((address, 0), backlog=socket.SOMAXCONN)
        except OSError:  # Behind address translation, no local interface has that address.
            self._listener = socket.create_server(("", 0), backlog=socket.SOMAXCONN)
        self._listener.setblocking(False)
        # A data worker that outlived this process would make it look alive.
        os.register_at_fork(after_in_child=self._listener.close)
        atexit.register(self._listener.close)  # Python and Paddle can take seconds to shut down.
        self.own = Peer(rank(), socket.gethostname(), address, self._listener.getsockname()[1])
        self.others: list[Peer] = []
        self.loss: PeerLost | None = None

    def find_loss(self) -> PeerLost | None:
        """The error that names the dead ranks, or None if all ranks are alive."""
        if self.loss or not self.others:
            return self.loss
        dead = self._unreachable()
        if not dead:
            time.sleep(_EXIT_SECONDS)
            dead = self._unreachable()
        # Ranks that noticed the loss earlier may have exited since. They said who died first.
        dead = self._reported_dead() or dead
        if dead:
            report = " ".join(str(peer.rank) for peer in dead).encode()
            self._send_to([peer for peer in self.others if peer not in dead], report)
            self.loss = PeerLost(
                f"{abridge(dead)} ended or cannot be reached, so rank {rank()} cannot go on. "
                "Look for the cause in the log there. The same command resumes the run."
            )
        return self.loss

    def _unreachable(self) -> list[Peer]:
        answers = self._send_to(self.others, b"")
        return [peer for peer, is_alive in zip(self.others, answers, strict=True) if not is_alive]

    @staticmethod
    def _send_to(peers: list[Peer], message: bytes) -> list[bool]:
        with ThreadPoolExecutor(64) as pool:
            return list(pool.map(lambda peer: peer.send(message), peers))

    def _reported_dead(self) -> list[Peer]:
        while True:
            try:
                link, _ = self._listener.accept()
            except OSError:  # No more connections are waiting.
                return []
            with link, suppress(OSError):
                link.settimeout(_CONNECT_SECONDS)
                numbers = link.recv(65536).split()
                if dead := [peer for peer in self.others if b"%d" % peer.rank in numbers]:
                    return dead
