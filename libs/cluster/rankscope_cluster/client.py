"""The Kubernetes client of the services, and what they need of it beyond lightkube's own methods."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

from lightkube import ApiError, AsyncClient

from rankscope_cluster.errors import ClusterUnusable
from rankscope_cluster.kubeconfig import kube_config


def async_client() -> AsyncClient:
    """Close it with `await client.close()`. In a pod, lightkube reads the rotated token again after each 401."""
    try:
        return AsyncClient(kube_config())
    except Exception as error:  # lightkube passes on whatever YAML and TLS raise
        raise ClusterUnusable(
            f"cannot use Kubernetes: {why_failed(error)}. Set KUBECONFIG, or run in a pod that has a service account."
        ) from error


def why_failed(error: Exception) -> str:
    """One line about a request that failed."""
    if isinstance(error, ApiError):
        return f"Kubernetes answered {error.status.code}: {_first_line(error.status.message or '')}"
    return f"{type(error).__name__}: {_first_line(str(error))}".removesuffix(": ")


@asynccontextmanager
async def streamed(
    client: AsyncClient,
    resource: type[Any],
    params: Mapping[str, str | int | None],
    *,
    name: str | None = None,
    namespace: str | None = None,
    silence_s: float,
) -> AsyncIterator[AsyncIterator[bytes]]:
    """The body of a GET as it arrives. Raises ApiError if refused, and an error of HTTP after `silence_s` of nothing.

    lightkube's `watch` waits for ever on a dead connection, and its `log` has neither `previous` nor a limit.
    """
    inner: Any = client._client
    request = inner.prepare_request("get" if name else "list", resource, name=name, namespace=namespace, params=params)
    request.timeout = silence_s
    response = await inner.send(inner.build_adapter_request(request), stream=True)
    try:
        if not response.is_success:
            await response.aread()
            inner.raise_for_status(response)
        yield response.aiter_bytes()
    finally:
        await response.aclose()


def _first_line(text: str) -> str:
    return text.partition("\n")[0][:300]
