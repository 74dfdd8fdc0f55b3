"""One attempt to post. The URL is a secret, so nothing that could quote it is passed on."""

import asyncio
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

LONGEST_ATTEMPT_S = 10
_PASSING = (httpx.codes.REQUEST_TIMEOUT, httpx.codes.TOO_MANY_REQUESTS)
# channel_is_archived, invalid_payload: Slack's reasons. Any other answer might repeat the URL.
_ERROR_CODE = re.compile(rb"[a-z]+(?:_[a-z]+)+")


@dataclass(frozen=True)
class Failure:
    reason: str
    may_pass: bool
    retry_after_s: float = 0


async def post(url: str, body: dict[str, Any]) -> Failure | None:
    try:
        async with (
            asyncio.timeout(LONGEST_ATTEMPT_S),
            httpx.AsyncClient(timeout=None) as http,
            http.stream("POST", url, json=body) as response,
        ):
            return None if response.is_success else await _refusal(url, response)
    except TimeoutError:
        return Failure(f"no answer in {LONGEST_ATTEMPT_S} s", may_pass=True)
    except (httpx.HTTPError, OSError) as error:
        return Failure(f"it cannot be reached ({type(error).__name__})", may_pass=True)
    except (httpx.InvalidURL, ValueError):
        return Failure("the URL of --notify is not valid", may_pass=False)


async def _refusal(url: str, response: httpx.Response) -> Failure:
    status = response.status_code
    reason = f"it answered {status} {httpx.codes.get_reason_phrase(status)}".rstrip()
    start = (await anext(response.aiter_bytes(), b"")).strip()
    if len(start) < 64 and _ERROR_CODE.fullmatch(start) and start.decode() not in url:
        reason += f" ({start.decode()})"
    may_pass = response.is_server_error or status in _PASSING
    return Failure(reason, may_pass, seconds_to_wait(response.headers.get("retry-after", ""), datetime.now(UTC)))


def seconds_to_wait(retry_after: str, now: datetime) -> float:
    """The header gives seconds or a date."""
    if re.fullmatch(r"\d+(\.\d+)?", retry_after, re.ASCII):
        return float(retry_after)
    with suppress(ValueError, TypeError, OverflowError):
        return max(0, (parsedate_to_datetime(retry_after) - now).total_seconds())
    return 0
