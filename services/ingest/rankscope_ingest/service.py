"""The ingest service: `evidence.received` in, `facts.observed` and `evidence.read` out. It keeps no tables."""

import zipfile
from collections.abc import Sequence
from functools import partial
from typing import IO

from rankscope_bundle.errors import InputError
from rankscope_bundle.names import clean_name
from rankscope_bundle.scratch import scratch_folder
from rankscope_bundle.sources import Source, find_sources
from rankscope_eventlog.consumer import LONG_WORK_S, Consumer
from rankscope_eventlog.errors import Unprocessable
from rankscope_eventlog.log import EventLog
from rankscope_eventlog.pack import unpack
from rankscope_eventlog.threads import off_loop
from rankscope_ingest.observe import observe
from rankscope_ingest.sizing import LARGE_BYTES, simulates_many, unpacks_to_much
from rankscope_ingest.workers import Workers
from rankscope_schemas.events import (
    FEED_FILE,
    DiagnosisRequested,
    Event,
    EvidenceRead,
    EvidenceReceived,
    FactsObserved,
    Record,
    derived_id,
)
from rankscope_schemas.facts import Observations
from rankscope_schemas.report import Input
from rankscope_schemas.simulation import Simulation
from rankscope_simulator.errors import ImpossibleRequest
from rankscope_simulator.simulate import write_evidence

_FACTS_PER_BATCH = 5000  # a few megabytes: few round trips, and no long hold on the interpreter
_LONGEST_FEED_BYTES = 255
_WORKERS = Workers(start="spawn")  # a server has threads, beside which a fork is not safe


def ingest_consumers(log: EventLog) -> list[Consumer]:
    """Large uploads have a lane of their own. It takes one at a time, since each is read on every core.

    So have old uploads that are read again, of any size: a thousand of them must not hold up today's.
    """
    types = [EvidenceReceived.TYPE]
    return [
        Consumer("ingest", types, partial(_handle, log, large=False), concurrency=2),
        Consumer("ingest", types, partial(_handle, log, large=True), lane="large", longest_s=LONG_WORK_S),
        Consumer(
            "ingest", [DiagnosisRequested.TYPE], partial(_handle_request, log), lane="again", longest_s=LONG_WORK_S
        ),
    ]


async def _handle(log: EventLog, record: Record, large: bool) -> None:
    if record.event.type == EvidenceReceived.TYPE:
        await _ingest(log, record.event, large)


async def _handle_request(log: EventLog, record: Record) -> None:
    if record.event.type != DiagnosisRequested.TYPE:
        return
    request = await log.unwrap(record.event, DiagnosisRequested)
    uploads = {one.event.id: one.event for one in await log.all_of(EvidenceReceived, record.event.subject)}
    for upload in request.uploads:
        if upload not in uploads:
            raise Unprocessable(f"the log no longer holds the upload {upload}")
        await _ingest(log, uploads[upload], large=None, request=record.event.id)


async def _ingest(log: EventLog, received: Event, large: bool | None, request: str | None = None) -> None:
    """Passes over an upload whose size is not as `large` says."""
    run_id, upload = received.subject, received.id
    observations, feed = await _observe(log, await log.unwrap(received, EvidenceReceived), large)
    if observations is None:
        return
    batches = []
    for start in range(0, len(observations.facts), _FACTS_PER_BATCH):
        batch = FactsObserved(run_id=run_id, upload=upload, facts=observations.facts[start : start + _FACTS_PER_BATCH])
        # The content is part of the id, for a redelivery may reach a newer version that reads other facts.
        batches.append(await log.emit_by_content("ingest", f"{upload}/{start}", batch))
    read = EvidenceRead(
        run_id=run_id, upload=upload, batches=batches, inputs=observations.inputs, feed=feed, request=request
    )
    await log.emit("ingest", derived_id(f"{upload} {request}" if request else upload, EvidenceRead.TYPE), read)


async def _observe(
    log: EventLog, received: EvidenceReceived, large: bool | None
) -> tuple[Observations | None, str | None]:
    """What it holds, or None if the upload is the other lane's; and its feed."""
    if received.simulation:
        return await off_loop(_simulate, received.simulation, large), None
    if not received.pack:
        raise Unprocessable(f"{EvidenceReceived.TYPE} holds neither files nor a simulation")
    is_surely_large = received.pack.size >= LARGE_BYTES
    if is_surely_large and large is False:
        return None, None
    async with log.open_blob(received.pack) as pack:
        return await off_loop(_read, pack, large, is_surely_large), await off_loop(_feed_of, pack)


def _feed_of(pack: IO[bytes]) -> str | None:
    with zipfile.ZipFile(pack) as archive:
        if FEED_FILE not in archive.namelist():
            return None
        with archive.open(FEED_FILE) as file:
            return clean_name(file.read(_LONGEST_FEED_BYTES).decode(errors="replace").strip())


def _simulate(simulation: Simulation, large: bool | None) -> Observations | None:
    """The files are not kept, since the same request writes them again."""
    if large is not None and simulates_many(simulation) != large:
        return None
    with scratch_folder() as folder:
        try:
            write_evidence(simulation, folder)
        except ImpossibleRequest as error:  # the API that took it may be of another version
            raise Unprocessable(str(error)) from error
        return observe(find_sources([str(folder)]), workers=_WORKERS)


def _read(pack: IO[bytes], large: bool | None, is_surely_large: bool) -> Observations | None:
    with scratch_folder() as folder:
        sources = [Source(name, path) for name, path in unpack(pack, folder).items() if name != FEED_FILE]
        if large is not None and (is_surely_large or unpacks_to_much(sources)) != large:
            return None
        try:
            return observe(sources, workers=_WORKERS)
        except InputError:
            # Whether that fails the run depends on its other uploads, which only diagnose knows.
            return Observations(inputs=_failures(sources))


def _failures(sources: Sequence[Source]) -> list[Input]:
    failures = []
    for source in sources:
        try:
            observe([source], workers=_WORKERS)
        except InputError as error:
            reason = str(error).removeprefix(f"{source.name}: ")
            failures.append(Input(file=source.name, state="failed", reason=reason))
    return failures
