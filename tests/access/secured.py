"""NATS and Postgres that demand TLS and credentials, and the certificates for them."""

import asyncio
import json
import shutil
from contextlib import suppress
from urllib.parse import quote, urlencode

import asyncpg
import trustme

from tests.processes import open_sockets
from tests.server.calls import soon
from tests.servers import Nats, Postgres

# All that means something in a URL. The words are what a test looks for in a log.
PASSWORD = "plum@:/?#[],%41 +é&quince"
WRONG_PASSWORD = "plum@:/?#[],%41 +é&quince2"


def shows_password(text):
    return "plum" in text or "quince" in text


def run_until_hung_up(work):
    """`asyncio.run`, for work over TLS: a closed connection keeps its socket until the peer has said goodbye."""

    async def run():
        before = open_sockets()
        try:
            return await work
        finally:
            await soon(lambda: asyncio.sleep(0, open_sockets() <= before))

    return asyncio.run(run())


class Certificates:
    """PEM files of a private authority. The server's names 127.0.0.1 alone, so as `localhost` it is misnamed."""

    def __init__(self, folder):
        authority, other = trustme.CA(), trustme.CA(organization_name="other")
        server = authority.issue_cert("127.0.0.1")
        client, stranger = (one.issue_cert("client.test", common_name="scope") for one in (authority, other))

        def written(name, pem):
            pem.write_to_path(folder / f"{name}.pem")
            return folder / f"{name}.pem"

        self.ca, self.other_ca = written("ca", authority.cert_pem), written("other-ca", other.cert_pem)
        self.server = written("server", server.private_key_and_cert_chain_pem)
        self.cert, self.key = written("cert", client.cert_chain_pems[0]), written("key", client.private_key_pem)
        self.stranger = written("stranger", stranger.private_key_and_cert_chain_pem)


class SecuredNats(Nats):
    """Wants TLS, a client certificate, and the password: as that of the user `scope`, or else as a token."""

    def __init__(self, certificates, as_token=False):
        password, files = json.dumps(PASSWORD, ensure_ascii=False), certificates
        credentials = f"token: {password}" if as_token else f"user: scope, password: {password}"
        tls = f'cert_file: "{files.server}", key_file: "{files.server}", ca_file: "{files.ca}", verify: true'
        super().__init__(config=f"authorization {{ {credentials}, timeout: 60 }}\ntls {{ {tls}, timeout: 60 }}\n")
        self._user = "" if as_token else "scope:"

    def url_with(self, password=PASSWORD, host="127.0.0.1", scheme="tls"):
        return f"{scheme}://{self._user}{quote(password, safe='')}@{host}:{self.port}"


class SecuredPostgres(Postgres):
    """Of the user `scope` it wants TLS, a client certificate, and the password by SCRAM."""

    def __init__(self, certificates):
        files = ["ssl_cert_file=../server.pem", "ssl_key_file=../server.pem", "ssl_ca_file=../ca.pem"]
        super().__init__(None, *(f"--{setting}" for setting in ["ssl=on", *files]))
        self._certificates = certificates

    def prepare(self):
        super().prepare()
        for file in (self._certificates.server, self._certificates.ca):
            copy = self.folder / file.name
            copy.write_bytes(file.read_bytes())
            copy.chmod(0o600)
            if self.user:
                shutil.chown(copy, self.user)
        rules = (
            "hostssl all scope 127.0.0.1/32 scram-sha-256 clientcert=verify-full\nhost all postgres 127.0.0.1/32 trust"
        )
        (self.folder / "data" / "pg_hba.conf").write_text(f"{rules}\n")

    def __enter__(self):
        super().__enter__()
        self.set_password(PASSWORD)
        return self

    def set_password(self, password):
        """Also ends the user's connections."""

        async def change():
            connection = await asyncpg.connect(f"{self.url}/postgres")
            with suppress(asyncpg.DuplicateObjectError):
                await connection.execute("CREATE ROLE scope LOGIN")
                await connection.execute("CREATE DATABASE scope OWNER scope")
            await connection.execute(f"ALTER ROLE scope PASSWORD '{password}'")
            await connection.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'scope'")
            await connection.close()

        run_until_hung_up(change())

    def url_with(self, password=PASSWORD, host="127.0.0.1", **changes):
        files = self._certificates
        query = {
            "sslmode": "verify-full",
            "sslrootcert": files.ca,
            "sslcert": files.cert,
            "sslkey": files.key,
        } | changes
        user = "scope" if password is None else f"scope:{quote(password, safe='')}"
        given = urlencode({name: value for name, value in query.items() if value})
        return f"postgresql://{user}@{host}:{self.port}/scope?{given}"
