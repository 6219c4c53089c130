"""Stores on this machine other than S3: an SFTP server, and one that is silent."""

import asyncio
import os
import socket
import threading
from contextlib import contextmanager, suppress
from unittest import mock

from .loopback import HOST

USER, PASSWORD = "somebody", "made-up-password"


@contextmanager
def serve_sftp(folder):
    import asyncssh

    connections = []

    class Server(asyncssh.SSHServer):
        def connection_made(self, connection):
            connections.append(connection)

        def password_auth_supported(self):
            return True

        def validate_password(self, username, password):
            return (username, password) == (USER, PASSWORD)

    async def listen():
        return await asyncssh.listen(
            HOST,
            0,
            server_factory=Server,
            server_host_keys=[asyncssh.generate_private_key("ssh-ed25519")],
            sftp_factory=lambda channel: asyncssh.SFTPServer(channel, chroot=bytes(folder)),
        )

    async def close():
        server.close()
        for connection in connections:
            connection.close()
            await connection.wait_closed()

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(listen())
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        # The client must not find the keys of whoever runs the tests.
        with mock.patch.dict(os.environ, HOME=str(folder), SSH_AUTH_SOCK=""):
            yield f"sftp://{USER}:{PASSWORD}@{HOST}:{server.get_port()}"
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.run_until_complete(close())
        loop.close()


class SilentServer:
    """The system accepts its connections, and nobody reads from them."""

    def __init__(self, listener):
        self._listener = listener
        self.address = f"http://{HOST}:{listener.getsockname()[1]}"

    def count_connections(self):
        """Return how many have come since the last call."""
        self._listener.setblocking(False)
        count = 0
        with suppress(BlockingIOError):
            while True:
                self._listener.accept()[0].close()
                count += 1
        return count


@contextmanager
def serve_silence():
    with socket.create_server((HOST, 0), backlog=128) as listener:
        yield SilentServer(listener)
