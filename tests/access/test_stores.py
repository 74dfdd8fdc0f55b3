"""NATS and Postgres that demand TLS and credentials."""

import asyncio
import json
import socket
import threading
from contextlib import suppress

import pytest
from nats.aio.client import Client

from rankscope_eventlog.errors import CannotOpen
from rankscope_eventlog.nats_access import NatsAccess
from rankscope_eventlog.nats_client import connect
from rankscope_eventlog.nats_options import NatsOptions
from rankscope_store.errors import DatabaseUnavailable, DatabaseUnusable
from rankscope_store.postgres import connector
from tests.access.secured import (
    PASSWORD,
    WRONG_PASSWORD,
    SecuredNats,
    SecuredPostgres,
    run_until_hung_up,
    shows_password,
)
from tests.server.calls import JOB, Api, problem, soon
from tests.servers import Nats, Rankscope, eventually


@pytest.fixture(scope="module")
def nats(certificates):
    with SecuredNats(certificates) as server:
        yield server


@pytest.fixture(scope="module")
def postgres(certificates):
    with SecuredPostgres(certificates) as server:
        yield server


@pytest.fixture
def options(certificates):
    return NatsOptions(certificates.ca, certificates.cert, certificates.key)


def test_a_run_goes_through_and_a_changed_password_is_named_but_never_shown(nats, postgres, certificates, tmp_path):
    files = {"nats_ca": certificates.ca, "nats_cert": certificates.cert, "nats_key": certificates.key}
    settings = {name: str(file) for name, file in files.items()}
    server = Rankscope(tmp_path, nats_url=nats.url_with(), database_url=postgres.url_with(), **settings)
    with server, Api(server.ready().url) as api:
        assert api.diagnosed(JOB)["verdict"]["cause"] == "gpu_lost"
        postgres.set_password("another")
        try:
            answers = [eventually(lambda: (it := api.get("/api/runs")).is_error and it), api.get("/readyz")]
            details = [problem(answer, 503) for answer in answers]
            server.wait_for(lambda: api.get("/api/runs") and "password authentication failed" in server.output)
        finally:
            postgres.set_password(PASSWORD)
        nats.stop()
        details.append(problem(eventually(lambda: (it := api.get("/readyz")).is_error and it), 503))
        nats.start()
        server.ready()  # over TLS again, for this server takes nothing else
    assert not shows_password(server.output + "".join(details))


def nats_complaint(url, options, caplog, until):
    """All that is logged up to the words `until`, or None if it connects."""

    async def has_ended():
        return client.is_connected or until in caplog.text

    async def attempt():
        connecting = asyncio.create_task(connect(client, url, options))
        await soon(has_ended)
        is_connected = client.is_connected
        connecting.cancel()
        with suppress(asyncio.CancelledError):
            await connecting
        await client.close()
        return None if is_connected else caplog.text

    client = Client()
    caplog.clear()
    complaint = run_until_hung_up(attempt())
    assert not shows_password(caplog.text)
    return complaint


def test_nats_names_why_it_cannot_connect(nats, certificates, options, caplog):
    for url, its_options, words in (
        (nats.url_with(WRONG_PASSWORD), options, "refuses the user and password"),
        (f"tls://127.0.0.1:{nats.port}", options, "refuses the user and password"),
        (nats.url_with(host="localhost"), options, "not valid for 'localhost'"),
        (nats.url_with(), NatsOptions(certificates.other_ca, options.cert, options.key), "is not trusted"),
        (nats.url_with(scheme="nats"), NatsOptions(), "is not trusted"),
        (nats.url_with(), NatsOptions(options.ca), "--nats-cert"),
        (nats.url_with(), NatsOptions(options.ca, certificates.stranger), "--nats-cert"),
    ):
        assert nats_complaint(url, its_options, caplog, until=words), words


def test_nats_takes_a_token_and_the_first_servers_credentials_serve_for_all(certificates, options, caplog):
    with SecuredNats(certificates, as_token=True) as nats, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        first = nats.url_with(scheme="nats").replace(f":{nats.port}", f":{closed.getsockname()[1]}")
        assert nats_complaint(f"{first}, 127.0.0.1:{nats.port}", options, caplog, until="refuses") is None
        assert nats_complaint(nats.url_with(WRONG_PASSWORD), options, caplog, until="or the token")


def test_nats_without_tls_is_not_used_when_tls_is_asked_for(options, caplog):
    with Nats() as plain:
        for url, its_options in (
            (plain.url.replace("nats:", "tls:"), NatsOptions()),
            (plain.url, NatsOptions(options.ca)),
            (plain.url, NatsOptions(None, options.cert, options.key)),
            (f"{plain.url},{plain.url.replace('nats:', 'tls:')}", NatsOptions()),
        ):
            assert nats_complaint(url, its_options, caplog, until="the server offers none")


@pytest.mark.parametrize("claims", [{}, {"tls_available": True}, {"tls_required": True}])
def test_whatever_nats_claims_the_password_never_goes_in_the_clear(claims, options, caplog):
    def listen():
        with listener.accept()[0] as connection:
            connection.sendall(f"INFO {json.dumps({'auth_required': True, **claims})}\r\n".encode())
            heard.append(connection.recv(1 << 16))

    heard = []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        (server := threading.Thread(target=listen)).start()
        assert nats_complaint(f"tls://scope:plum@127.0.0.1:{listener.getsockname()[1]}", options, caplog, "waiting")
        server.join()
    assert heard[0][:1] == (b"\x16" if claims else b"")  # a TLS handshake, or nothing


@pytest.mark.parametrize("password", ["plum/quince", "1,quince", "1?quince", "1#quince", "1/quince", "[plum]quince"])
def test_a_nats_password_that_is_not_escaped_is_refused_and_not_quoted(password):
    with pytest.raises(CannotOpen, match="%2F") as refusal:
        NatsAccess.of(f"nats://localhost:{password}@127.0.0.1:4222", NatsOptions())
    assert not shows_password(f"{refusal.value} {refusal.value.__context__}")


def test_a_wrong_file_for_nats_is_named(certificates):
    for options, words in (
        (NatsOptions(ca=certificates.key), "--nats-ca needs certificates"),
        (NatsOptions(key=certificates.key), "--nats-key needs --nats-cert"),
        (NatsOptions(cert=certificates.cert), "a certificate and its key"),
        (NatsOptions(cert=certificates.cert, key=certificates.stranger), "KEY_VALUES_MISMATCH"),
    ):
        with pytest.raises(CannotOpen, match=words):
            NatsAccess.of("127.0.0.1", options)


def postgres_says(url):
    async def attempt():
        connection = await connector(url)()
        try:
            return await connection.fetchval("SELECT client_dn FROM pg_stat_ssl WHERE pid = pg_backend_pid()")
        finally:
            await connection.close()

    try:
        return run_until_hung_up(attempt())
    except (DatabaseUnavailable, DatabaseUnusable) as error:
        assert not shows_password(str(error))
        return str(error)


def test_postgres_names_why_it_cannot_connect(postgres, certificates):
    for url, words in (
        (postgres.url_with(WRONG_PASSWORD), "password authentication failed"),
        (postgres.url_with(None), "password"),
        (postgres.url_with(host="localhost"), "not valid for 'localhost'"),
        (postgres.url_with(host="localhost", sslmode=None), "not valid for 'localhost'"),
        (postgres.url_with(sslrootcert=certificates.other_ca), "is not trusted"),
        (postgres.url_with(sslrootcert="/no/ca.pem"), "sslrootcert=/no/ca.pem"),
        (postgres.url_with(sslcert=None, sslkey=None), "requires a valid client certificate"),
        (postgres.url_with(sslkey=certificates.stranger), f"sslkey={certificates.stranger}"),
        (postgres.url_with(sslcert=certificates.stranger, sslkey=None), f"sslcert={certificates.stranger}"),
        (postgres.url_with(sslmode="disable"), "no encryption"),
        (postgres.url_with(sslmode="verify"), "`sslmode` parameter must be one of"),
    ):
        assert words in postgres_says(url)


def test_postgres_without_tls_is_not_used_when_tls_is_asked_for(postgres_url, certificates):
    for query in ("sslmode=require", f"sslrootcert={certificates.ca}"):
        assert "the server offers none" in postgres_says(f"{postgres_url}/postgres?{query}")


def test_postgres_takes_its_settings_from_the_pg_variables(postgres, certificates, monkeypatch):
    files = {"SSLROOTCERT": certificates.ca, "SSLCERT": certificates.cert, "SSLKEY": certificates.key}
    account = {"HOST": "127.0.0.1", "PORT": postgres.port, "USER": "scope", "DATABASE": "scope", "PASSWORD": PASSWORD}
    for name, value in (files | account).items():
        monkeypatch.setenv(f"PG{name}", str(value))
    assert "CN=scope" in postgres_says("postgresql://")
    monkeypatch.setenv("PGHOST", "localhost")
    assert "not valid for 'localhost'" in postgres_says("postgresql://")
    monkeypatch.setenv("PGSSLMODE", "verify-ca")
    assert "CN=scope" in postgres_says("postgresql://")


@pytest.mark.parametrize("password", ["plum/quince", "plum@quince", "plum?quince", "plum#quince", "[plum]quince"])
def test_a_postgres_password_that_is_not_escaped_is_refused_and_not_quoted(password, postgres):
    assert "%2F" in postgres_says(f"postgresql://scope:{password}@127.0.0.1:{postgres.port}/scope")
