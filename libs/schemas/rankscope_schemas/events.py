"""The events: CloudEvents 1.0 in JSON, each with a versioned `data`.

Stored events must open in every later version. So a field is never renamed or removed, a new one has a default, and
a change of meaning raises `version`.
"""

import uuid
from abc import abstractmethod
from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AwareDatetime, ConfigDict, Field

from rankscope_schemas.causes import Cause
from rankscope_schemas.diagnosis import Diagnosis
from rankscope_schemas.facts import AnyFact
from rankscope_schemas.history import Group
from rankscope_schemas.nodes import Fault, Gpu, Scheduler, node_key
from rankscope_schemas.report import Advice, Correction, Culprit, Input, Model
from rankscope_schemas.simulation import Simulation

SUBJECT_PREFIX = "rankscope"
RUN_ID_PATTERN = "[0-9A-Za-z_-]{1,64}"  # safe in a NATS subject, a URL and a path
# An upload may hold a file of this name, whose text names a feed. Of a feed's uploads only the latest is evidence.
FEED_FILE = ".rankscope-feed"
_ID_NAMESPACE = uuid.UUID("6f1b5c0e-7d0a-4c55-9a39-1e4f6a2b8d73")

RunId = Annotated[str, Field(pattern=f"^{RUN_ID_PATTERN}$")]
Service = Literal["api", "ingest", "diagnose", "advisor", "guardian"]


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


class DiagnosisCompleted(Diagnosis, RunData):
    """What the rules make of `uploads`. A run's revisions count from 1."""

    TYPE = "diagnosis.completed"
    BULKY = tuple(part for part in Diagnosis.model_fields if part != "verdict")

    revision: int
    uploads: list[str]
    rules_version: str


class AdviceIssued(Advice, RunData):
    """What to do about one revision of the diagnosis."""

    TYPE = "advice.issued"
    BULKY = (*Advice.model_fields, "incident_report")

    revision: int
    incident_report: str | None = Field(default=None, description="Markdown, without deltas. Null for a healthy run.")


class RunFailed(RunData):
    """An event could not be handled, and trying again would not help."""

    TYPE = "run.failed"

    service: Service
    event_id: str
    event_type: str
    reason: str
    bad_input: bool = Field(default=False, description="The evidence is at fault, and not rankscope.")
    uploads: list[str] = Field(
        default=[], description="The uploads that got no diagnosis, where the service knows them."
    )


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
        DiagnosisCompleted,
        AdviceIssued,
        RunFailed,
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
    id: str = Field(pattern="^[!-~]{1,128}$")
    source: str
    type: str = Field(pattern=r"^[a-z_]+\.[a-z_]+$")
    subject: RunId
    time: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC))
    datacontenttype: Literal["application/json"] = "application/json"
    data: dict[str, Any]

    def blobs(self) -> list[Blob]:
        """Every blob that this event refers to."""
        references = [*self.data.get("blobs", {}).values(), self.data.get("pack")]
        return [Blob.model_validate(reference) for reference in references if reference]


class Record(Model):
    """An event at its place in the log."""

    sequence: int
    event: Event
