"""A real S3 server on this machine, which can be slow, go down and come back."""

import logging
import os
import threading
import time
import uuid
from contextlib import contextmanager
from unittest import mock

from tests.support.loopback import HOST

KEY, SECRET = "MADEUPACCESSKEY", "made/up+secret-key"


class S3Server:
    """moto, on a thread of this process. Its objects outlive an outage.

    Attributes:
        delay: Seconds that each request waits before it is served.
        requests: The method and the path of every request so far.
        before_request: If set, it is called with a request's method and path. If it returns an
            HTTP status, such as 503, the request gets that answer and is not served.
    """

    def __init__(self):
        from moto.moto_server.werkzeug_app import create_backend_app

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self._moto = create_backend_app("s3")
        self._server = None
        self.port = 0
        self.delay = 0.0
        self.requests = []
        self.before_request = None
        self.bring_back()

    @property
    def environment(self):
        """What makes a client use this server, and ask no other host for an address or a key."""
        return {
            "AWS_ENDPOINT_URL": f"http://{HOST}:{self.port}",
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_ENDPOINT_URL_S3": f"http://{HOST}:{self.port}",
            "no_proxy": "*",
        }

    def new_bucket(self):
        """Make an empty bucket, and return its URL."""
        name = f"bucket-{uuid.uuid4().hex[:8]}"
        assert self._moto.test_client().put(f"/{name}").status_code == 200
        return f"s3://{name}"

    def take_down(self):
        """Refuse connections from now on."""
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None

    def bring_back(self):
        from werkzeug.serving import make_server

        if not self._server:
            self._server = make_server(HOST, self.port, self._answer, threaded=True)
            self.port = self._server.port
            threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def _answer(self, request, start_response):
        method, path = request["REQUEST_METHOD"], request["PATH_INFO"]
        self.requests.append((method, path))
        time.sleep(self.delay)
        if self.before_request and (status := self.before_request(method, path)):
            start_response(f"{status} Refused", [("Content-Length", "0")])
            return []
        return self._moto(request, start_response)


@contextmanager
def serve_s3():
    """Yield an `S3Server`, at which this process, and those that it starts, are pointed."""
    from s3fs import S3FileSystem

    server = S3Server()
    try:
        with mock.patch.dict(os.environ, server.environment):
            yield server
    finally:
        server.take_down()
        S3FileSystem.clear_instance_cache()  # its clients remember this server's port
