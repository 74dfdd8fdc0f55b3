"""The commands, with the API behind a proxy whose certificate is of a private authority."""

import asyncio
import json
import os
import ssl
import subprocess
import sys
from contextlib import closing, suppress
from urllib.parse import urlsplit

import pytest

from tests.access.callers import READ_TOKEN
from tests.server.calls import EXAMPLE

pytestmark = pytest.mark.anyio


async def pour(reader, writer):
    with closing(writer), suppress(OSError):
        while chunk := await reader.read(1 << 16):
            writer.write(chunk)


async def rankscope(*arguments, **variables):
    kept = {name: value for name, value in os.environ.items() if not name.upper().endswith("_PROXY")}
    kept = {name: value for name, value in kept.items() if not name.startswith(("RANKSCOPE_", "SSL_CERT_"))}
    command = [sys.executable, "-m", "rankscope", *map(str, arguments)]
    return await asyncio.to_thread(subprocess.run, command, env=kept | variables, capture_output=True, text=True)


async def test_the_commands_trust_the_authority_in_ssl_cert_file(server_url, guarded, certificates):
    async def proxy_to(url):
        async def relay(reader, writer):
            from_server, to_server = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
            await asyncio.gather(pour(reader, to_server), pour(from_server, writer))

        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(certificates.server)
        return await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context)

    def submit_to(proxy):
        return "submit", EXAMPLE, "--url", f"https://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"

    trust = {"SSL_CERT_FILE": str(certificates.ca)}
    async with await proxy_to(server_url) as tokenless, await proxy_to(guarded.url) as with_token:
        done = await rankscope(*submit_to(tokenless), "--wait", "--format", "json", **trust)
        assert json.loads(done.stdout)["verdict"]["cause"] == "gpu_lost"
        refused = await rankscope(*submit_to(with_token), RANKSCOPE_TOKEN=READ_TOKEN, **trust)
        assert (refused.returncode, "read-only" in refused.stderr) == (2, True), refused.stderr
        untrusted = await rankscope(*submit_to(tokenless))
        assert (untrusted.returncode, "SSL_CERT_FILE" in untrusted.stderr) == (2, True), untrusted.stderr
        missing = await rankscope(*submit_to(tokenless), SSL_CERT_FILE="/no/ca.pem")
        assert (missing.returncode, "SSL_CERT_FILE" in missing.stderr) == (2, True), missing.stderr
