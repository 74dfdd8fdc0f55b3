"""Adds Prometheus's series to each diagnosed run, as one more upload."""

import asyncio
import logging
import tempfile
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import IO

from rankscope_bundle.scratch import scratch_folder
from rankscope_eventlog.consumer import LONG_WORK_S, Consumer
from rankscope_eventlog.log import EventLog
from rankscope_eventlog.pack import PackWriter
from rankscope_eventlog.threads import off_loop
from rankscope_ingest.live.prometheus.errors import NoSeries, Unreachable
from rankscope_ingest.live.prometheus.fetching import fetch
from rankscope_ingest.live.prometheus.scope import Scope, scope_of
from rankscope_schemas.events import FEED_FILE, DiagnosisCompleted, Event, EvidenceReceived, Record, RunSubmitted
from rankscope_schemas.report import JobSummary

_FEED = "prometheus"
_OWN = f"{_FEED}-"  # and the id of the diagnosis that asked for it, is the id of an upload from here
_PAUSES_S = (2, 10, 30)
_SCRAPED_AFTER_S = 30  # the exporter's default interval
_OLDEST = timedelta(hours=6)  # or a flag that was off for a month would revise that month's runs

logger = logging.getLogger(__name__)


def prometheus_consumer(log: EventLog, url: str) -> Consumer:
    types, handle = [DiagnosisCompleted.TYPE], _Service(log, url).handle
    return Consumer("ingest", types, handle, concurrency=4, lane=_FEED, skips_backlog=True, longest_s=LONG_WORK_S)


@dataclass(frozen=True, repr=False)
class _Service:
    log: EventLog
    url: str

    async def handle(self, record: Record) -> None:
        event = record.event
        if event.type != DiagnosisCompleted.TYPE or datetime.now(UTC) - event.news_time > _OLDEST:
            return
        try:
            await self._add_series(event)
        except NoSeries as error:
            logger.warning("run %s: nothing from Prometheus: %s", event.subject, error)
        except OSError:
            raise  # the event log, which is waited for
        except Exception as error:
            # Raised, it would be shown on the run; and its text could hold the URL.
            logger.error("run %s: nothing from Prometheus: internal error (%s)", event.subject, type(error).__name__)

    async def _add_series(self, event: Event) -> None:
        if await self._is_revised(event):
            return
        diagnosis = await self.log.unwrap(event, DiagnosisCompleted)
        submitted = await self.log.last_of(RunSubmitted, event.subject)
        if diagnosis.job.simulated or (submitted and submitted.event.data.get("source") == "simulation"):
            return
        scope = scope_of(diagnosis, event.news_time)
        if await self._has_series(event, scope):
            return
        pause_s = min(scope.end_s + _SCRAPED_AFTER_S - datetime.now(UTC).timestamp(), _SCRAPED_AFTER_S)
        for next_pause_s in (*_PAUSES_S, None):
            if not await self._stays_latest(event, pause_s):
                return
            try:
                await self._upload(event, scope, diagnosis.job)
                return
            except Unreachable as error:
                if next_pause_s is None:
                    raise
                logger.warning("run %s: Prometheus is asked again in %d s: %s", event.subject, next_pause_s, error)
                pause_s = next_pause_s

    async def _upload(self, event: Event, scope: Scope, job: JobSummary) -> None:
        with tempfile.TemporaryFile() as pack:
            summary = await off_loop(_fetch_into, pack, self.url, scope, job, event.news_time)
            received = EvidenceReceived(run_id=event.subject, pack=await self.log.put_blob(event.subject, pack))
        await self.log.emit("ingest", f"{_OWN}{event.id}", received)
        logger.info("run %s: from Prometheus: %s", event.subject, summary)

    async def _stays_latest(self, event: Event, for_s: float) -> bool:
        """A followed log is revised often, and the revisions that are past must not keep a worker waiting."""
        while not await self._is_revised(event):
            if for_s <= 0:
                return True
            await asyncio.sleep(min(for_s, 1))
            for_s -= 1
        return False

    async def _is_revised(self, event: Event) -> bool:
        """Or deleted, which leaves no diagnosis."""
        latest = await self.log.last_of(DiagnosisCompleted, event.subject)
        return not latest or latest.event.data["revision"] > event.data["revision"]

    async def _has_series(self, event: Event, scope: Scope) -> bool:
        uploads = (record.event.id for record in await self.log.all_of(EvidenceReceived, event.subject))
        if not (own := [upload for upload in uploads if upload.startswith(_OWN)]):
            return False
        diagnoses = {
            record.event.id: record.event for record in await self.log.all_of(DiagnosisCompleted, event.subject)
        }
        asked = diagnoses[own[-1].removeprefix(_OWN)]
        if _others_uploads(asked) == _others_uploads(event):
            return True  # whatever the series changed, they never ask for more of themselves
        return scope_of(await self.log.unwrap(asked, DiagnosisCompleted), asked.news_time).covers(scope)


def _others_uploads(diagnosis: Event) -> list[str]:
    return [upload for upload in diagnosis.data["uploads"] if not upload.startswith(_OWN)]


def _fetch_into(pack: IO[bytes], url: str, scope: Scope, job: JobSummary, diagnosed_at: datetime) -> str:
    with scratch_folder() as folder, closing(PackWriter(pack)) as writer:
        fetched = fetch(url, scope, job, diagnosed_at, folder)
        writer.begin(FEED_FILE)
        writer.write(_FEED.encode())
        for source in fetched.sources:
            writer.begin(source.name)
            with source.open() as file:
                while piece := file.read(1 << 20):
                    writer.write(piece)
    return fetched.summary
