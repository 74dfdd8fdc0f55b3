"""Which diagnoses count against a host, and that the order of a run's events does not matter."""

from datetime import UTC, datetime, timedelta
from itertools import permutations

import pytest

from rankscope.offline import report_on
from rankscope_eventlog.embedded import EmbeddedBackend
from rankscope_eventlog.log import EventLog
from rankscope_guardian.casebook import Casebook
from rankscope_guardian.fleet import Fleet, Machine
from rankscope_guardian.intake import Intake
from rankscope_guardian.policy import Scheduler
from rankscope_guardian.verdicts import blamed_hardware
from rankscope_schemas.causes import Cause
from rankscope_schemas.events import DiagnosisCompleted, RunSubmitted, VerdictCorrected, fresh_id
from rankscope_schemas.report import Assessment, Confidence, Culprit, Moment
from rankscope_store.database import Database
from tests.server.calls import EXAMPLE

FAULT = datetime(2026, 5, 12, 14, 3, 18, tzinfo=UTC)
LATER = FAULT + timedelta(minutes=15)


@pytest.fixture(scope="module")
def lost():
    report = report_on([EXAMPLE])
    return changed(Assessment(**{key: getattr(report, key) for key in Assessment.model_fields}), utc_offset_s=0)


def changed(diagnosis, verdict=None, **job):
    parts = {"verdict": diagnosis.verdict.model_copy(update=verdict), "job": diagnosis.job.model_copy(update=job)}
    return diagnosis.model_copy(update=parts)


def since(diagnosis, at=LATER):
    fault = blamed_hardware(diagnosis, "r", at).get("node07")
    return fault and fault.since


def test_the_time_is_the_faults_in_the_logs_zone(lost):
    assert since(lost) == FAULT
    assert since(changed(lost, utc_offset_s=7200)) == FAULT - timedelta(hours=2)
    assert since(changed(lost, utc_offset_s=-7200)) is None  # after its own diagnosis


def test_a_date_with_no_year_is_the_nearest(lost):
    yearless = changed(lost, timeline=[Moment(time="--12-31T23:58:00", what=lost.findings[0].summary)])
    assert since(yearless, datetime(2027, 1, 1, tzinfo=UTC)) == datetime(2026, 12, 31, 23, 58, tzinfo=UTC)
    assert since(yearless, datetime(2027, 12, 1, tzinfo=UTC)) is None


def test_an_undated_fault_is_from_before_the_hang_or_of_no_time(lost):
    assert abs(since(changed(lost, timeline=[])) - FAULT) < timedelta(seconds=10)
    assert since(changed(lost, timeline=[], ended_at=None)) is None


def test_later_lines_do_not_make_an_undated_fault_recent(lost):
    later = changed(lost, timeline=lost.job.timeline[2:], ended_at="2026-05-15T09:00:00")
    assert FAULT < since(later, FAULT + timedelta(days=3)) < LATER


@pytest.mark.parametrize(
    "verdict",
    [
        {"confidence": Confidence.MEDIUM},
        {"cause": Cause.APPLICATION_ERROR},
        {"cause": Cause.GPU_OUT_OF_MEMORY},
        {"cause": Cause.WORKER_FAILURE, "culprits": [Culprit(host="node07")]},
        {"culprits": [Culprit(rank=6)]},
        {"culprits": [Culprit(host="ALL"), Culprit(host="node[06-07]")]},
        {"culprits": [Culprit(host="node07", pod="node07")]},
        {"culprits": [Culprit(host="node06"), Culprit(host="node07")]},
    ],
    ids=str,
)
def test_what_blames_no_host(lost, verdict):
    assert blamed_hardware(changed(lost, verdict), "r", LATER) == {}


@pytest.mark.parametrize(
    ("cause", "needs"), [(Cause.GPU_LOST, "reset"), (Cause.PCIE_DEGRADED, "repair"), (Cause.GPU_THROTTLED, "time")]
)
def test_what_it_takes_to_end(lost, cause, needs):
    assert blamed_hardware(changed(lost, {"cause": cause}), "r", LATER)["node07"].needs == needs


@pytest.mark.anyio
async def test_a_runs_last_word_counts_in_any_order(lost, tmp_path):
    def revision(number, host):
        parts = dict(changed(lost, {"culprits": [Culprit(host=host)]}))
        return DiagnosisCompleted(run_id="r", revision=number, uploads=[], rules_version="1", **parts)

    first, second = revision(1, "node06"), revision(2, "node07")
    histories = [
        ([first], {"node06"}),
        ([first, second], {"node07"}),
        ([first, VerdictCorrected(run_id="r")], set()),
        ([first, VerdictCorrected(run_id="r", culprits=[Culprit(host="node07")])], set()),
        ([first, VerdictCorrected(run_id="r", culprits=[Culprit(host="node06.east", gpu=5)])], {"node06"}),
        (
            [first, VerdictCorrected(run_id="r", cause=Cause.APPLICATION_ERROR, culprits=[Culprit(host="node06")])],
            set(),
        ),
    ]
    orders = [(order, blamed) for history, blamed in histories for order in permutations(history)]
    orders.append(([RunSubmitted(run_id="r", source="simulation"), first], set()))
    log, database = EventLog(EmbeddedBackend(tmp_path)), Database.sqlite(tmp_path / "tables.db")
    await log.backend.open()
    await database.open()
    try:
        casebook = Casebook(log, database, Scheduler.SLURM)
        intake = Intake(log, log, casebook, Fleet(map(Machine, ["node06", "node07"])), lambda _: None)
        for number, (order, blamed) in enumerate(orders):
            run_id, records = f"run{number}", []
            for data in order:
                records.append(await log.emit("api", fresh_id(), data.model_copy(update={"run_id": run_id})))
                await intake.take_run_event(records[-1])
            await intake.take_run_event(records[0])  # delivered again
            cases = await casebook.read()
            assert {one.node for one in cases for reason in one.reasons if reason.fault.run_id == run_id} == blamed
    finally:
        await database.close()
        await log.backend.close()
