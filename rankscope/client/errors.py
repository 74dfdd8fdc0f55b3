"""What can go wrong between a command and a server."""

import re

import httpx

from rankscope_report.words import printable


class ServerError(Exception):
    """The message is one line, safe to print."""

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))


class Unavailable(ServerError):
    """The same request may work later."""


class Busy(Unavailable):
    """The server said when to come back."""

    def __init__(self, message: str, retry_after_s: int) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


def refusal(address: str, response: httpx.Response) -> ServerError:
    """Words an answer that is not a success, from its problem document if it is one."""
    if response.status_code == httpx.codes.UNAUTHORIZED:
        return ServerError(f"{address} needs its token: set RANKSCOPE_TOKEN to it")
    try:
        problem = response.json()
        message = f"{problem.get('detail') or problem['title']} (HTTP {response.status_code})"
    except (ValueError, KeyError, AttributeError):
        message = f"{address} answered {response.status_code} {response.reason_phrase}"
    status, pause = response.status_code, response.headers.get("retry-after", "")
    if status in (429, 503) and re.fullmatch("[0-9]{1,9}", pause):
        return Busy(message, int(pause))
    return Unavailable(message) if response.is_server_error or status in (408, 429) else ServerError(message)
