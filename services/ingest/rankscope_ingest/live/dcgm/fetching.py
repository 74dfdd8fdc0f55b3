"""One request to an exporter, within limits of time and size."""

import asyncio
import os
import socket
import ssl

import httpx

from rankscope_ingest.live.dcgm.scrape import ScrapeFailed

_MOST_MB = 8  # 56 MIG instances with 100 fields and their pods' labels take 3


def exporter_client(tls: ssl.SSLContext) -> httpx.AsyncClient:
    """It keeps no connection open, takes no proxy from the environment, and follows no redirect."""
    return httpx.AsyncClient(
        verify=tls,
        trust_env=False,
        timeout=None,
        limits=httpx.Limits(max_keepalive_connections=0),
        headers={"Accept": "text/plain", "Accept-Encoding": "identity"},
    )


async def fetch(client: httpx.AsyncClient, url: str, limit_s: float) -> bytes:
    """Raises `ScrapeFailed`, which quotes neither the URL nor the answer: both may hold a password."""
    body = bytearray()
    try:
        async with asyncio.timeout(limit_s), client.stream("GET", url) as response:
            if response.status_code != 200:
                raise ScrapeFailed(f"the exporter answered with HTTP {response.status_code}")
            async for piece in response.aiter_raw():
                body += piece
                if len(body) > _MOST_MB * 2**20:
                    raise ScrapeFailed(f"the exporter's answer is larger than {_MOST_MB} MB")
    except TimeoutError:
        raise ScrapeFailed(f"the exporter did not answer within {limit_s:g} s") from None
    except (httpx.InvalidURL, httpx.UnsupportedProtocol, UnicodeError):
        raise ScrapeFailed("the exporter's URL is not valid") from None
    except httpx.ConnectError as error:
        raise ScrapeFailed(f"cannot connect to the exporter: {_reason(error)}") from None
    except (httpx.HTTPError, OSError):
        raise ScrapeFailed("the exporter's answer was cut short, or is not HTTP") from None
    return bytes(body)


def _reason(error: BaseException | None) -> str:
    while error:
        if isinstance(error, socket.gaierror):
            return "its name is not known"
        if isinstance(error, ssl.SSLError):
            return "its certificate is not trusted" if isinstance(error, ssl.SSLCertVerificationError) else "TLS failed"
        if isinstance(error, OSError) and error.errno:
            return os.strerror(error.errno).lower()
        error = error.exceptions[0] if isinstance(error, ExceptionGroup) else error.__cause__ or error.__context__
    return "no address of it answers"
