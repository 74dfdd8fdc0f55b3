"""The notifier: one post for each failed run's verdict, and for each hold."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial

from rankscope_advisor.notify import claims
from rankscope_advisor.notify.messages import Message, hold_message, is_worth_telling, verdict_message
from rankscope_advisor.notify.webhook import post
from rankscope_eventlog.consumer import Consumer, patiently
from rankscope_eventlog.log import EventLog
from rankscope_schemas.events import DiagnosisCompleted, NodeHeld, Record, RunDeleted, RunSubmitted
from rankscope_store.database import Database

_PAUSES_S = (1, 2, 4, 8, 15, 30, 60, 60, 120)  # five minutes in all
_LONGEST_PAUSE_S = 300  # whatever Retry-After says
OLDEST = timedelta(hours=6)  # or a flag that was off for a month would post that month

logger = logging.getLogger(__name__)


def notify_consumer(log: EventLog, database: Database, url: str, pauses_s: Sequence[float] = _PAUSES_S) -> Consumer:
    """It runs beside the collectors, in the ingest role. One post at a time, as Slack takes about one a second."""
    handle = _Notifier(log, database, url, pauses_s).handle
    return Consumer("ingest", [DiagnosisCompleted.TYPE, NodeHeld.TYPE], handle, lane="notify", skips_backlog=True)


@dataclass(frozen=True, repr=False)
class _Notifier:
    log: EventLog
    database: Database
    url: str
    pauses_s: Sequence[float]

    async def handle(self, record: Record) -> None:
        event = record.event
        if event.type == RunDeleted.TYPE:
            await claims.forget(self.database, event.subject)
            return
        try:
            if not (message := await self._message(record)):
                return
            if datetime.now(UTC) - event.news_time > OLDEST:
                level = logging.WARNING if event.news_time == event.time else logging.INFO  # re-diagnoses are many
                logger.log(level, "%s is not posted to the webhook: it is too old", message.about)
            else:
                await self._deliver(message)
        except OSError:
            raise  # the log or the database, which are waited for
        except Exception as error:
            # Raised, it would be shown on the run; and its text could hold the URL.
            logger.error("%s of %s is not posted to the webhook: %s", event.type, event.subject, type(error).__name__)

    async def _message(self, record: Record) -> Message | None:
        event = record.event
        if event.type == NodeHeld.TYPE:
            return hold_message(event.id, record.sequence, await self.log.unwrap(event, NodeHeld))
        if not is_worth_telling(diagnosis := await self.log.unwrap(event, DiagnosisCompleted)):
            return None
        submitted = await self.log.last_of(RunSubmitted, event.subject)
        run = await self.log.unwrap(submitted.event, RunSubmitted) if submitted else RunSubmitted(run_id=event.subject)
        return verdict_message(event.id, diagnosis, run)

    async def _deliver(self, message: Message) -> None:
        for attempt, pause_s in enumerate((*self.pauses_s, None), 1):
            if await self._is_overtaken(message) or not await claims.claim(self.database, message):
                return
            failure = await post(self.url, message.body)
            settled = not failure or not failure.may_pass or pause_s is None
            # Waited for here: handling the event anew would post it again.
            await patiently(partial(claims.release, self.database, message, delivered=not failure, settled=settled))
            if not failure:
                logger.info("%s was posted to the webhook", message.about)
                return
            if settled:
                logger.error(
                    "%s is not posted to the webhook, at attempt %d: %s", message.about, attempt, failure.reason
                )
                return
            wait_s = min(max(pause_s or 0, failure.retry_after_s), _LONGEST_PAUSE_S)
            logger.warning("%s goes to the webhook again in %g s: %s", message.about, wait_s, failure.reason)
            await asyncio.sleep(wait_s)

    async def _is_overtaken(self, message: Message) -> bool:
        """By the run's deletion, or by a later revision, which has its own turn."""
        latest = await self.log.last_of(DiagnosisCompleted, message.subject)
        is_revised = bool(latest and latest.event.data["revision"] > message.version)
        return is_revised or bool(await self.log.last_of(RunDeleted, message.subject))
