"""Which upload holds each file that a report names, and how to read it there."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from io import BufferedReader
from typing import IO

from rankscope_api.service import ApiService, no_such_run
from rankscope_bundle.excerpts import quotes_by_file
from rankscope_bundle.names import DistinctNames
from rankscope_bundle.scratch import scratch_folder
from rankscope_bundle.sources import Source, find_sources
from rankscope_eventlog.pack import PackedFile, packed_files
from rankscope_eventlog.threads import off_loop
from rankscope_report.pages.excerpt import cited
from rankscope_schemas.events import FEED_FILE, DiagnosisCompleted, EvidenceRead, EvidenceReceived
from rankscope_schemas.runs import Run
from rankscope_schemas.simulation import Simulation
from rankscope_simulator.simulate import write_evidence
from rankscope_store import ledger
from rankscope_store.reports import find_picture
from rankscope_store.tables.api import api_ledger


@dataclass(frozen=True)
class Upload:
    id: str
    received: EvidenceReceived


@dataclass(frozen=True)
class RunFiles:
    """Of one revision. Both are by the name in the report; `places` gives the name within the upload."""

    places: Mapping[str, tuple[Upload, str]]
    quotes: Mapping[str, Mapping[int, Sequence[str]]]


async def files_of(service: ApiService, run: Run) -> RunFiles:
    """Names the files as diagnose did when it merged the uploads."""
    report, log = await service.report(run), service.log
    async with service.database.reading() as connection:
        picture = await find_picture(connection, run.id, run.revision)
        entries = await ledger.entries(connection, api_ledger, run.id)
    sequences = {entry.event_id: entry.sequence for entry in entries}
    diagnosed = {its.notes["revision"]: its.notes["uploads"] for its in entries if its.type == DiagnosisCompleted.TYPE}
    reads = {record.event.data["upload"]: record.event for record in await log.all_of(EvidenceRead, run.id)}
    feeds = {upload: read.data.get("feed") for upload, read in reads.items()}
    # A feed's latest upload takes the place of its first.
    uploads = {(feeds.get(its), None if feeds.get(its) else its): its for its in diagnosed.get(run.revision, [])}

    places, names = {}, DistinctNames()
    for upload_id in filter(reads.__contains__, uploads.values()):
        record = await log.get(sequences[upload_id]) if upload_id in sequences else None
        record = record or next(
            (its for its in await log.all_of(EvidenceReceived, run.id) if its.event.id == upload_id), None
        )
        if not record:  # it was deleted just now
            raise no_such_run(run.id)
        upload = Upload(upload_id, await log.unwrap(record.event, EvidenceReceived))
        for state in (await log.unwrap(reads[upload_id], EvidenceRead)).inputs:
            places[names.claim(state.file)] = upload, state.file
    return RunFiles(places, await off_loop(quotes_by_file, cited([report, picture])))


@dataclass(frozen=True)
class _Packed(Source):
    file: PackedFile | None = None

    def open(self) -> BufferedReader:
        assert self.file
        return self.file.open()


def packed_sources(pack: IO[bytes]) -> list[Source]:
    return [_Packed(name, None, file=file) for name, file in packed_files(pack).items() if name != FEED_FILE]


@contextmanager
def simulated_sources(simulation: Simulation) -> Iterator[list[Source]]:
    with scratch_folder() as folder:
        write_evidence(simulation, folder)
        yield find_sources([str(folder)])
