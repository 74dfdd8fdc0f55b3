"""Diagnoses, findings and advice: the rows that make a report."""

from sqlalchemy import func, insert, select
from sqlalchemy.ext.asyncio import AsyncConnection

from rankscope_schemas.events import AdviceIssued, DiagnosisCompleted
from rankscope_schemas.picture import Picture
from rankscope_schemas.report import Advice, Assessment, Report
from rankscope_store.tables.advisor import advice
from rankscope_store.tables.diagnose import diagnoses, findings


async def latest_revision(connection: AsyncConnection, run_id: str) -> int:
    return await connection.scalar(select(func.max(diagnoses.c.revision)).where(diagnoses.c.run_id == run_id)) or 0


async def has_diagnosis(connection: AsyncConnection, event_id: str) -> bool:
    return await connection.scalar(select(1).where(diagnoses.c.event_id == event_id)) is not None


async def has_revision(connection: AsyncConnection, run_id: str, revision: int) -> bool:
    found = select(1).where(diagnoses.c.run_id == run_id, diagnoses.c.revision == revision)
    return await connection.scalar(found) is not None


async def add_diagnosis(connection: AsyncConnection, event_id: str, completed: DiagnosisCompleted) -> None:
    key = {"run_id": completed.run_id, "revision": completed.revision}
    assessment = completed.model_dump(mode="json", include=set(Assessment.model_fields))
    row = {"event_id": event_id, "rules_version": completed.rules_version, "assessment": assessment}
    await connection.execute(insert(diagnoses), key | row | {"picture": completed.picture.model_dump(mode="json")})
    # A key that findings gain is in `assessment` at once, and a column only after a migration.
    rows = [
        key | {"position": position} | {name: value for name, value in finding.items() if name in findings.c}
        for position, finding in enumerate(assessment["findings"])
    ]
    if rows:
        await connection.execute(insert(findings), rows)


async def has_advice(connection: AsyncConnection, run_id: str, revision: int) -> bool:
    found = select(1).where(advice.c.run_id == run_id, advice.c.revision == revision)
    return await connection.scalar(found) is not None


async def add_advice(connection: AsyncConnection, issued: AdviceIssued) -> None:
    document = issued.model_dump(mode="json", include={*Advice.model_fields, "incident_report"})
    await connection.execute(insert(advice), {"run_id": issued.run_id, "revision": issued.revision, "advice": document})


async def find_incident_report(connection: AsyncConnection, run_id: str, revision: int) -> str | None:
    stored = await connection.scalar(select(advice.c.advice).filter_by(run_id=run_id, revision=revision))
    document: str | None = stored.get("incident_report") if stored else None
    return document


async def find_picture(connection: AsyncConnection, run_id: str, revision: int) -> Picture:
    stored = await connection.scalar(select(diagnoses.c.picture).filter_by(run_id=run_id, revision=revision))
    return Picture.model_validate(stored) if stored else Picture(is_missing=True)


async def find_report(connection: AsyncConnection, run_id: str, revision: int) -> Report | None:
    same_revision = (advice.c.run_id == diagnoses.c.run_id) & (advice.c.revision == diagnoses.c.revision)
    query = select(diagnoses.c.assessment, advice.c.advice).join_from(diagnoses, advice, same_revision)
    row = (
        await connection.execute(query.where(diagnoses.c.run_id == run_id, diagnoses.c.revision == revision))
    ).first()
    return Report.model_validate(row.assessment | row.advice) if row else None
