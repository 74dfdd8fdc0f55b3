"""`watch`, on a real API server; and on a made-up one for what a real one will not do when asked."""

import asyncio
import json
import logging
from contextlib import aclosing, asynccontextmanager

import pytest
from lightkube import AsyncClient, KubeConfig
from lightkube.config.models import Cluster, User
from lightkube.resources.core_v1 import ConfigMap

from rankscope_cluster import watching
from rankscope_cluster.client import async_client
from rankscope_cluster.errors import ClusterUnusable
from rankscope_cluster.watching import Changed, Listed, Lost, watch
from tests.live.kubernetes_jobs import Namespace
from tests.servers import PATIENCE_S

pytest_plugins = ["tests.kubernetes"]
pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@asynccontextmanager
async def watched(config, **options):
    client = AsyncClient(config, trust_env=False)
    try:
        async with asyncio.timeout(PATIENCE_S), aclosing(watch(client, ConfigMap, **options)) as items:
            yield items
    finally:
        await client.close()


@asynccontextmanager
async def scripted(*answers):
    """Gives each request the next status and lines; None for a body that never comes. Yields the requests too."""
    script, requests, writers = iter(answers), [], []

    async def answer(reader, writer):
        writers.append(writer)
        requests.append((await reader.readuntil(b"\r\n\r\n")).decode())
        code, lines = next(script)
        writer.write(f"HTTP/1.1 {code} X\r\nConnection: close\r\n\r\n".encode())
        if lines is not None:
            writer.write("".join(json.dumps(line) + "\n" for line in lines).encode())
            writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        try:
            url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            yield KubeConfig.from_one(cluster=Cluster(server=url), user=User(token="any")), requests
        finally:
            for writer in writers:
                writer.close()


def listing(version):
    return 200, [{"items": [], "metadata": {"resourceVersion": version}}]


def change(kind, version):
    return {"type": kind, "object": {"metadata": {"name": "a", "resourceVersion": version}}}


async def test_lists_in_pages_and_then_follows(cluster, monkeypatch):
    monkeypatch.setattr(watching, "_PAGE", 2)
    space = Namespace(cluster)
    for name in "abcde":
        cluster.create(space.path("ConfigMap"), {"metadata": {"name": name}})
    options = {"namespace": space.name, "keep": lambda found: found.metadata.name != "c"}
    async with watched(KubeConfig.from_file(cluster.kubeconfig()), **options) as items:
        assert [found.metadata.name for found in (await anext(items)).objects] == list("abde")
        cluster.create(space.path("ConfigMap"), {"metadata": {"name": "f"}, "data": {"text": "next\x85line"}})
        for name in "ca":
            cluster.api.delete(space.path("ConfigMap", name))
        added, deleted = await anext(items), await anext(items)
    assert (added.object.data, added.deleted) == ({"text": "next\x85line"}, False)
    assert (deleted.object.metadata.name, deleted.deleted) == ("a", True)


async def test_a_missing_right_is_named_once(cluster, caplog):
    config = KubeConfig.from_file(cluster.kubeconfig_that_may(["list"], "configmaps"))
    async with watched(config) as items:
        seen = [await anext(items) for _ in range(6)]
    assert list(map(type, seen)) == [Listed, Lost] * 3
    [warning] = [record.message for record in caplog.records if record.levelno >= logging.WARNING]
    assert "lacks the right to watch configmaps in the whole cluster" in warning


async def test_goes_on_from_a_bookmark_and_lists_again_after_a_410_or_a_silence(monkeypatch):
    monkeypatch.setattr(watching, "_SILENCE_S", 1)
    gone = {"type": "ERROR", "object": {"code": 410, "message": "too old resource version"}}
    script = [listing("1"), (200, [change("ADDED", "2"), change("BOOKMARK", "7")]), (200, [gone])]
    async with (
        scripted(*script, listing("9"), (200, None), listing("9")) as (config, requests),
        watched(config) as items,
    ):
        seen = [await anext(items) for _ in range(6)]
    assert list(map(type, seen)) == [Listed, Changed, Lost, Listed, Lost, Listed]
    assert "resourceVersion=7" in requests[2] and "410" in seen[2].why and "Timeout" in seen[4].why


async def test_a_pods_rotated_token_is_read_again(cluster, tmp_path, monkeypatch):
    host, port = cluster.url.removeprefix("https://").split(":")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", host)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", port)
    (tmp_path / "ca.crt").write_bytes((cluster.folder / "certs" / "apiserver.crt").read_bytes())
    (tmp_path / "namespace").write_text("default")
    (tmp_path / "token").write_text("expired")
    async with watched(KubeConfig.from_service_account(tmp_path)) as items:
        assert "401" in (await anext(items)).why
        (tmp_path / "token").write_text(KubeConfig.from_file(cluster.kubeconfig()).get().user.token)
        assert isinstance(await anext(items), Listed)


def test_no_kubeconfig(monkeypatch, tmp_path):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    with pytest.raises(ClusterUnusable, match=r"absent not found\. Set KUBECONFIG"):
        async_client()
