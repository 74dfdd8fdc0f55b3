"""A real server whose work a test can hold or break, and requests that a test sends piece by piece."""

import http.client
import os
import select
import sys
import time
from contextlib import contextmanager

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.faults import rigged_main
from tests.servers import PATIENCE_S, Process, Rankscope

BODY = b'--b\r\nContent-Disposition: form-data; name="files"; filename="a.log"\r\n\r\nLunch is at noon.\n\r\n--b--\r\n'


class Rigged(Rankscope):
    """It leads a process group of its own. `inside` is a command that runs it."""

    def __init__(self, folder, *arguments, inside=(), **variables):
        self.folder = folder
        ours = ("RANKSCOPE_", "PYTHONDONTWRITEBYTECODE")
        environment = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        environment |= {"LEVERS": str(folder), "XDG_DATA_HOME": str(folder / "home"), **variables}
        command = [*inside, sys.executable, "-P", rigged_main.__file__, "serve", "--port", "0", *map(str, arguments)]
        log = folder / f"serve-{time.monotonic_ns()}.log"
        Process.__init__(self, command, log, env=environment, start_new_session=True)

    @contextmanager
    def lever(self, name):
        (self.folder / name).touch()
        try:
            yield
        finally:
            (self.folder / name).unlink()

    def holding_ingest(self):
        return self.lever("hold evidence.read")

    def wait_until_held(self, run_id):
        self.wait_for((self.folder / f"held {run_id}").exists)


class OpenRequest:
    """Only its headers are sent at first. By default it is a small upload."""

    def __init__(self, url, path="/api/runs", method="POST", size_bytes=None):
        address = httpx.URL(url)
        self._connection = http.client.HTTPConnection(address.host, address.port, timeout=PATIENCE_S)
        headers = {"Content-Type": "multipart/form-data; boundary=b", "Content-Length": str(size_bytes or len(BODY))}
        self._connection.request(method, path, headers=headers if method == "POST" else {})

    def send(self, piece=BODY):
        self._connection.send(piece)
        return self

    def is_answered(self):
        poll = select.poll()
        poll.register(self._connection.sock, select.POLLIN)
        return bool(poll.poll(0))

    def answer(self):
        with self._connection.getresponse() as response:
            return httpx.Response(response.status, headers=response.getheaders(), content=response.read())

    def close(self):
        self._connection.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


def metric(api, name, **labels):
    """None if the server leaves it out."""
    families = text_string_to_metric_families(api.get("/metrics").raise_for_status().text)
    samples = (sample for family in families for sample in family.samples)
    return next((one.value for one in samples if one.name == name and labels.items() <= one.labels.items()), None)
