"""The events: CloudEvents 1.0 in JSON, each with a versioned `data`.

Stored events must open in every later version. So a field is never renamed or removed, a new one has a default, and
a change of meaning raises `version`.
"""

import uuid
from abc import abstractmethod
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AwareDatetime, ConfigDict, Field, ValidationError

from rankscope_schemas.causes import Cause
from rankscope_schemas.diagnosis import Diagnosis
from rankscope_schemas.facts import AnyFact
from rankscope_schemas.history import Group
from rankscope_schemas.nodes import Fault, Gpu, Scheduler, node_key
from rankscope_schemas.report import Advice, Correction, Culprit, Input, Model
from rankscope_schemas.simulation import Simulation

SUBJECT_PREFIX = "rankscope"
RUN_ID_PATTERN = "[0-9A-Za-z_-]{1,64}"  # safe in a NATS subject, a URL and a path
EVENT_ID_PATTERN = "[!-~]{1,128}"
# An upload may hold a file of this name, whose text names a feed. Of a feed's uploads only the latest is evidence.
FEED_FILE = ".rankscope-feed"
_ID_NAMESPACE = uuid.UUID("6f1b5c0e-7d0a-4c55-9a39-1e4f6a2b8d73")

RunId = Annotated[str, Field(pattern=f"^{RUN_ID_PATTERN}$")]
Service = Literal["api", "ingest", "diagnose", "advisor", "guardian"]
EventId = Annotated[str, Field(pattern=f"^{EVENT_ID_PATTERN}$")]
EventType = Annotated[str, Field(pattern=r"^[a-z_]+\.[a-z_]+$")]
Lane = Annotated[str, Field(pattern="^[0-9a-z_-]{1,64}$")]


def fresh_id() -> str:
    return str(uuid.uuid4())


def derived_id(*causes: str) -> str:
    """The id of what follows from `causes`: the same every time that it is worked out."""
    return str(uuid.uuid5(_ID_NAMESPACE, "\n".join(causes)))


def subject_of(event_type: str, run_id: str) -> str:
    return f"{SUBJECT_PREFIX}.{event_type}.{run_id}"


class Blob(Model):
    """Bytes kept beside the log, under `<run id>/<SHA-256>`."""

    key: str = Field(pattern=f"^{RUN_ID_PATTERN}/[0-9a-f]{{64}}$")
    size: int


class EventData(Model):
    # JSON has no NaN or infinity, and logs do.
    model_config = ConfigDict(ser_json_inf_nan="strings")

    TYPE: ClassVar[str]
    BULKY: ClassVar[tuple[str, ...]] = ()  # the parts that may be moved to blobs

    version: Literal[1] = 1
    blobs: dict[str, Blob] = Field(
        default={}, description="Parts too large for the event, by key. Each blob holds JSON."
    )

    @property
    @abstractmethod
    def subject(self) -> str: ...


class RunData(EventData):
    run_id: RunId

    @property
    def subject(self) -> str:
        return self.run_id


class NodeData(EventData):
    node: str = Field(min_length=1, max_length=253)

    @property
    def subject(self) -> str:
        return node_key(self.node)


class RunSubmitted(RunData):
    """Someone asked for a diagnosis. It names the first upload too, so that the request is one write to the log."""

    TYPE = "run.submitted"

    name: str | None = None
    workload: str | None = None
    labels: dict[str, str] = Field(default={})
    source: Literal["upload", "simulation", "live"] = "upload"
    pack: Blob | None = None
    simulation: Simulation | None = None
    targets: dict[str, float] = Field(default={})


class EvidenceReceived(RunData):
    """One upload: a ZIP archive of its files, or the simulation that writes them. The event's id is the upload's."""

    TYPE = "evidence.received"

    pack: Blob | None = None
    simulation: Simulation | None = None
    targets: dict[str, float] = Field(default={}, description="By metric. A later upload's replace an earlier one's.")


class FactsObserved(RunData):
    """One batch of an upload's facts, with repeats folded into counts."""

    TYPE = "facts.observed"
    BULKY = ("facts",)

    upload: str
    facts: list[Annotated[AnyFact, Field(discriminator="kind")]]


class EvidenceRead(RunData):
    """An upload was read to its end: each file's state, and the ids of the events that hold its facts."""

    TYPE = "evidence.read"
    BULKY = ("inputs",)

    upload: str
    batches: list[str]
    inputs: list[Input]
    feed: str | None = Field(default=None, description="The upload replaces the earlier ones of this feed.")
    request: str | None = Field(default=None, description="The `diagnosis.requested` for which it was read again.")


class DiagnosisRequested(RunData):
    """Someone asked for a new revision, by today's readers and rules."""

    TYPE = "diagnosis.requested"

    uploads: list[str] = Field(description="Those to read again: each that was read, and that no later one replaces.")


class DiagnosisCompleted(Diagnosis, RunData):
    """What the rules make of `uploads`. A run's revisions count from 1."""

    TYPE = "diagnosis.completed"
    BULKY = tuple(part for part in Diagnosis.model_fields if part != "verdict")

    revision: int
    uploads: list[str]
    rules_version: str
    requests: list[str] = Field(
        default=[], description="The ids that it answers: of `diagnosis.requested`, and of retries of reading."
    )
    evidence_at: AwareDatetime | None = Field(
        default=None,
        description="Set if it diagnoses old evidence again: when the last upload came. It is no news of today.",
    )


class AdviceIssued(Advice, RunData):
    """What to do about one revision of the diagnosis."""

    TYPE = "advice.issued"
    BULKY = (*Advice.model_fields, "incident_report")

    revision: int
    incident_report: str | None = Field(default=None, description="Markdown, without deltas. Null for a healthy run.")


class RunFailed(RunData):
    """An event was set aside, as a dead letter with this event's id; or, with `uploads`, nothing could be read."""

    TYPE = "run.failed"

    service: Service
    lane: Lane | None = Field(default=None, description="Which of the service's queues; null for its main one.")
    event_id: EventId
    event_type: EventType
    reason: str
    bad_input: bool = Field(default=False, description="The evidence is at fault, and not rankscope.")
    uploads: list[str] = Field(
        default=[], description="The uploads that got no diagnosis, where the service knows them."
    )
    requests: list[str] = Field(default=[], description="With `uploads`, the requests that this answers.")
    replaces: EventId | None = Field(default=None, description="The dead letter whose retry failed.")

    @property
    def is_dead_letter(self) -> bool:
        return not (self.bad_input or self.uploads)


class RetryRequested(RunData):
    """Someone asked the queue that set an event aside to handle it again. A letter is retried only once."""

    TYPE = "retry.requested"

    letter: EventId = Field(description="The id of the `run.failed`, which the other keys repeat.")
    service: Service
    lane: Lane | None = None
    event_id: EventId
    event_type: EventType


def is_about_reading(event: RunFailed | RetryRequested) -> bool:
    """Diagnose goes on without what ingest gave up on, so a retry of that asks for a new revision."""
    return event.service == "ingest" and event.event_type in (EvidenceReceived.TYPE, DiagnosisRequested.TYPE)


class RetrySucceeded(RunData):
    """The event was handled after all, which clears its dead letter. A retry that fails ends in `run.failed`."""

    TYPE = "retry.succeeded"

    letter: EventId


class RunDeleted(RunData):
    """A tombstone: the only event that stays of a deleted run."""

    TYPE = "run.deleted"


class BaselinePinned(Group, RunData):
    """Someone made a run the baseline of its group, or undid that. The latest counts, while its run exists."""

    TYPE = "baseline.pinned"

    pinned: bool = True

    @property
    def subject(self) -> str:
        return self.key


class VerdictCorrected(RunData):
    """An operator overruled a run's verdict, in this and every later revision. The latest correction counts."""

    TYPE = "verdict.corrected"

    cause: Cause | None = Field(default=None, description="The true cause, if the operator knows it.")
    culprits: list[Culprit] = Field(default=[])
    reason: str = ""
    by: str | None = None

    def made_at(self, time: datetime) -> Correction:
        return Correction(cause=self.cause, culprits=self.culprits, reason=self.reason, by=self.by, at=time)


class NodeObserved(NodeData):
    """All that a collector knows of a node, sent at each change and repeated before `valid_until`. The latest counts.

    Where the state is `unknown`, the faults and GPUs are those last seen.
    """

    TYPE = "node.observed"

    observed_at: AwareDatetime
    valid_until: AwareDatetime = Field(description="With no later event by then, the state is unknown.")
    state: Literal["healthy", "degraded", "unknown"]
    error: str | None = Field(default=None, description="Why the state is unknown.")
    faults: list[Fault] = Field(default=[])
    gpus: list[Gpu] = Field(default=[])
    simulated: bool = False


class NodeHeld(NodeData):
    """The guardian cordoned or drained a node, or in a dry run would have."""

    TYPE = "node.held"

    hold_id: str
    scheduler: Scheduler
    dry_run: bool
    summary: str
    reasons: list[Fault]


class NodeReleased(NodeData):
    """The hold with this id has ended."""

    TYPE = "node.released"

    hold_id: str
    scheduler: Scheduler
    dry_run: bool
    by: Literal["guardian", "person"]
    summary: str
    reasons: list[Fault] = Field(description="Those that the node was held for.")


EVENT_TYPES: dict[str, type[EventData]] = {
    data.TYPE: data
    for data in (
        RunSubmitted,
        EvidenceReceived,
        FactsObserved,
        EvidenceRead,
        DiagnosisRequested,
        DiagnosisCompleted,
        AdviceIssued,
        RunFailed,
        RetryRequested,
        RetrySucceeded,
        RunDeleted,
        BaselinePinned,
        VerdictCorrected,
        NodeHeld,
        NodeReleased,
    )
}
# These have a log of their own, which forgets them after a while.
OBSERVATION_TYPES: dict[str, type[EventData]] = {NodeObserved.TYPE: NodeObserved}


class Event(Model):
    """The CloudEvents envelope. `subject` is a run's id, or a baseline's or node's key. One `id` is one event."""

    specversion: Literal["1.0"] = "1.0"
    id: EventId
    source: str
    type: EventType
    subject: RunId
    time: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC))
    datacontenttype: Literal["application/json"] = "application/json"
    data: dict[str, Any]

    def blobs(self) -> list[Blob]:
        """Every blob that this event refers to. A malformed event must not stop the purge of its run."""
        parts, found = self.data.get("blobs"), []
        for reference in (*(parts.values() if isinstance(parts, dict) else ()), self.data.get("pack")):
            with suppress(ValidationError):
                found += [Blob.model_validate(reference)] if reference else []
        return found

    @property
    def news_time(self) -> datetime:
        """What is to be told or acted on goes by this: a diagnosis made again is as old as its evidence."""
        with suppress(KeyError, TypeError, ValueError):
            return min(self.time, datetime.fromisoformat(self.data["evidence_at"]))
        return self.time


class Record(Model):
    """An event at its place in the log."""

    sequence: int
    event: Event
