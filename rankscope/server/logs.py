"""The server's own log: one line to a record, as text or JSON, with its run's id and with no secret."""

import errno
import logging
import re
import sys
import traceback
from collections.abc import Iterator
from datetime import UTC, datetime

from pythonjsonlogger.json import JsonFormatter

from rankscope.server.settings import LogFormat, Settings
from rankscope_bundle.named_secrets import MASK
from rankscope_bundle.secrets import mask
from rankscope_eventlog.measures import RUN_ID
from rankscope_report.words import printable

# httpx would log each URL, and a webhook's is a secret.
_CHATTY = dict.fromkeys(("alembic", "uvicorn", "httpx", "httpx2"), "WARNING") | {"python_multipart": "ERROR"}
_USER_IN_URL = re.compile(r"(?:^|,|://)([^,/]+)(?=@)")


def start_logging(settings: Settings) -> None:
    handler = logging.StreamHandler()
    handler.addFilter(Cleaner(settings))
    if (settings.log_format or (LogFormat.TEXT if sys.stderr.isatty() else LogFormat.JSON)) is LogFormat.TEXT:
        handler.setFormatter(_TextFormatter("%(asctime)s %(levelname)s %(message)s"))
    else:
        names = {"asctime": "time", "levelname": "level", "name": "logger", "exc_info": "traceback"}
        fields, role = "%(asctime)s %(levelname)s %(name)s %(message)s", {"role": settings.role or "all"}
        handler.setFormatter(_JsonFormatter(fields, rename_fields=names, static_fields=role))
    logging.basicConfig(handlers=[handler], level=logging.INFO)
    logging.captureWarnings(True)
    for chatty, level in _CHATTY.items():
        logging.getLogger(chatty).setLevel(level)


class Cleaner(logging.Filter):
    """Runs where the record was made, and so knows the run."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        own = sorted(filter(None, _secrets_of(settings)), key=len, reverse=True)
        self._own = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, own))})(?!\w)") if own else None

    def masked(self, text: str) -> str:
        return mask(self._own.sub(MASK, text) if self._own else text)

    def filter(self, record: logging.LogRecord) -> bool:
        message = record.getMessage().strip()
        if record.name == "asyncio":  # the other lines show a task, with its error's text
            message = message.partition("\n")[0]
        record.msg, record.args = self.masked(message), None
        if record.exc_info and (error := record.exc_info[1]):
            record.exc_text = self.masked("".join(_trace(error, set())).rstrip())
        record.exc_info = None
        if run_id := RUN_ID.get():
            record.run_id = run_id
        return True


def _secrets_of(settings: Settings) -> Iterator[str | None]:
    yield from (settings.token, settings.read_token, settings.collecting.notify)
    for user in _USER_IN_URL.findall(settings.storage.nats_url or ""):
        yield None if ":" in user else user  # a token; `mask` knows a password by its place


def _trace(error: BaseException, seen: set[int]) -> Iterator[str]:
    """Where each error was raised and of what type, without its text: that may quote the evidence."""
    seen.add(id(error))
    cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    for earlier in (cause, *(error.exceptions if isinstance(error, BaseExceptionGroup) else ())):
        if earlier and id(earlier) not in seen:
            yield from _trace(earlier, seen)
            yield "\nThat led to:\n"
    yield "Traceback (most recent call last):\n"
    yield from traceback.format_tb(error.__traceback__)
    code = errno.errorcode.get(error.errno or 0) if isinstance(error, OSError) else getattr(error, "sqlstate", None)
    yield f"{type(error).__module__}.{type(error).__qualname__}".removeprefix("builtins.")
    yield f" ({code})\n" if code else "\n"


class _TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        line = printable(super().formatMessage(record).replace("\n", " "))
        return f"{line} run_id={printable(run_id)}" if (run_id := getattr(record, "run_id", None)) else line


class _JsonFormatter(JsonFormatter):
    def formatTime(self, record: logging.LogRecord, datefmt: str | None = None) -> str:
        return datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
