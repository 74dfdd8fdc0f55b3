"""The report: what `rankscope diagnose --format json` prints and the API returns.

Keys may be added, and never renamed or removed.
"""

from datetime import datetime
from enum import StrEnum
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from rankscope_schemas.causes import Cause


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    @classmethod
    def model_rebuild(cls, **options: Any) -> bool | None:
        # A deferred build would read its caller's local variables, which can crash CPython 3.13.0.
        options["_parent_namespace_depth"] = 0
        return super().model_rebuild(**options)


class Confidence(StrEnum):
    HIGH = "high"
    MEDIUM = "medium"
    LOW = "low"


class Severity(StrEnum):
    CRITICAL = "critical"
    WARNING = "warning"
    INFO = "info"


class Role(StrEnum):
    CAUSE = "cause"
    CONTRIBUTING = "contributing"
    SYMPTOM = "symptom"
    UNRELATED = "unrelated"


class Culprit(Model):
    """Where a cause lies. A part that the evidence does not support is null."""

    rank: int | None = None
    host: str | None = None
    gpu: int | None = None
    nic: str | None = None
    pod: str | None = None
    pci: str | None = None


class Evidence(Model):
    """A verbatim piece of one line. `line` is null for binary files and computed evidence."""

    file: str
    line: int | None
    text: str


class Verdict(Model):
    cause: Cause
    confidence: Confidence
    summary: str
    culprits: list[Culprit] = []
    evidence: list[Evidence] = []


class Finding(Model):
    """One thing that was found. `cause` is null for what can only be a symptom, such as a watchdog timeout."""

    rule: str
    cause: Cause | None
    severity: Severity
    role: Role
    confidence: Confidence
    summary: str
    count: int = 1
    xid: int | None = None  # the one that it rests on
    step_share: float | None = None  # how much of the step a slowdown costs, where that was measured
    culprits: list[Culprit] = []
    evidence: list[Evidence] = []


class Input(Model):
    file: str
    state: Literal["read", "unrecognised", "failed"]
    formats: list[str] = []
    reason: str | None = None


class Metrics(Model):
    """What was not measured is null, never 0. A share is a fraction of 1. `rankscope_catalog.metrics` has the rest."""

    step_time_s: float | None = None
    tokens_per_s: float | None = None
    scaling_efficiency: float | None = None
    compute_s: float | None = None
    exposed_collectives_s: float | None = None
    data_loader_s: float | None = None
    storage_s: float | None = None
    other_s: float | None = None
    pause_share: float | None = None
    samples_per_s: float | None = None
    gpu_utilisation: float | None = None
    all_reduce_p50_s: float | None = None
    all_reduce_p95_s: float | None = None
    bus_bandwidth_gbytes_s: float | None = None
    link_rate_gbytes_s: float | None = None
    bus_efficiency: float | None = None
    retries: int | None = None
    rank_skew: float | None = None
    restarts: int | None = None
    restart_cost_s: float | None = None


class RiskFactor(Model):
    cause: Cause | None
    summary: str
    deduction: int


class Target(Model):
    metric: str
    target: float
    value: float | None
    status: Literal["met", "missed", "unmeasured"]


class Health(Model):
    """`score` is 100 less the deductions, or null when the evidence does not show how the job went."""

    score: int | None
    risk_factors: list[RiskFactor] = []
    targets: list[Target] = []
    next_actions: list[str] = []
    to_collect: list[str] = []  # those of the actions that would settle a doubtful verdict


class Moment(Model):
    """`time` is ISO 8601 on the clock of the job's logs: no zone, and no year (`--MM-DD`) if they have none."""

    time: str
    what: str


class JobTimes(Model):
    """Of the last attempt, as far as its logs show. What they do not show is null."""

    logged_s: float | None = None  # from the first time stamp to the last
    stepping_s: float | None = None  # from the first step line to the last
    unsaved_s: float | None = None  # from the last checkpoint to the last step line
    hung_s: float | None = None  # the longest wait that timed out, or else a silence far longer than any step


class JobSummary(Model):
    scheduler: Literal["slurm", "kubernetes"] | None = None
    job_id: str | None = None
    namespace: str | None = None
    gpu_vendor: Literal["nvidia", "amd"] | None = None
    world_size: int | None = None
    hosts: list[str] = []
    started_at: str | None = None
    ended_at: str | None = None  # the last time stamp, written as a `Moment`'s
    utc_offset_s: int | None = None  # of these times and the timeline's, if the logs name their zone
    last_step: int | None = None
    last_checkpoint: str | None = None
    versions: dict[str, str] = {}
    variables: dict[str, str] = {}
    transport: str | None = None  # between nodes, such as "IB with GPUDirect" or "Socket"
    timeline: list[Moment] = []
    simulated: bool = False
    slow: bool = False  # it did not fail, and the evidence shows it slow, whether or not it shows why
    failed: bool = False
    ranks_seen: int = 0  # the least that the job's size can be, where `world_size` is null
    ranks_on_hosts: int = 0  # how many ranks the evidence ties to a host
    has_output: bool = False  # the evidence holds the job's own output
    times: JobTimes = Field(default_factory=JobTimes)
    frames: dict[str, str] = {}  # where the code raised, by the `file:line` of the exception in the logs
    simulated_faults: list[Evidence] = []  # what a probe's drill found, where nothing real outweighs it


class Placement(Model):
    rank: int
    host: str | None = None
    gpu: int | None = None
    pci: str | None = None
    pod: str | None = None


class Assessment(Model):
    """The part of a report that depends on the evidence alone."""

    verdict: Verdict
    findings: list[Finding]
    inputs: list[Input]
    metrics: Metrics
    health: Health
    job: JobSummary


class Experiment(Model):
    """A change that `launch --set` can make, and the success metric in a form that it can judge."""

    set: dict[str, str]
    metric: str | None = None  # of `Metrics`; with none, it is met when the run no longer has the cause
    at_most: float | None = None
    at_least: float | None = None


class Step(Model):
    priority: int
    owner: Literal["SRE", "Performance Engineer", "Developer", "QA Engineer"]
    title: str
    command: str
    success_metric: str
    validation: str
    guardrail: str
    rollback: str
    disruptive: bool = False
    experiment: Experiment | None = None


class Opinion(Model):
    role: str
    advice: str
    because: str


class Retry(Model):
    """Whether to just run the job again. `exclude_hosts` is empty unless the action is `exclude_and_retry`."""

    action: Literal["retry", "exclude_and_retry", "fix_first", "none"] = "none"
    exclude_hosts: list[str] = []
    reason: str = ""


class Device(Model):
    """A GPU or a NIC, by its place in its node. A part that the evidence does not give is null."""

    gpu: int | None = None
    pci: str | None = None
    nic: str | None = None


class EarlierFailure(Model):
    """An earlier run that blamed a host which this one blames too. `devices` are those that both blame."""

    host: str
    run_id: str
    at: datetime
    cause: Cause | None
    devices: list[Device] = []


class Correction(Model):
    """An operator's word, which stands over the verdict."""

    cause: Cause | None = None
    culprits: list[Culprit] = []
    reason: str = ""
    by: str | None = None
    at: datetime


class Advice(Model):
    retry: Retry = Field(default_factory=Retry)
    playbook: list[Step] = []
    council: list[Opinion] = []
    earlier_failures: list[EarlierFailure] = []  # the history that a server's advice used


class Report(Advice, Assessment):
    correction: Correction | None = None

    @classmethod
    def of(cls, assessment: Assessment, advice: Advice) -> "Report":
        return cls(**{key: getattr(assessment, key) for key in Assessment.model_fields}, **dict(advice))
