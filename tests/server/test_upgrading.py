"""Tables that an earlier version wrote."""

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import select, text, update

from rankscope_report.pages.run import run_page
from rankscope_report.pages.site import Site
from rankscope_schemas.events import DiagnosisCompleted
from rankscope_store.tables.api import api_ledger
from tests.paced import paced_job
from tests.server.by_hand import Services, pack_of
from tests.server.calls import CHATTER

pytestmark = pytest.mark.anyio


def upgrade(connection):
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "rankscope_store:migrations")
    command.upgrade(config, "0005")


async def as_before_pictures(connection):
    await connection.execute(text("ALTER TABLE diagnoses DROP COLUMN picture"))
    await connection.execute(text("ALTER TABLE runs DROP COLUMN health_score"))
    await connection.execute(text("UPDATE alembic_version SET version_num = '0004'"))
    is_diagnosis = api_ledger.c.type == DiagnosisCompleted.TYPE
    notes = await connection.scalar(select(api_ledger.c.notes).where(is_diagnosis))
    del notes["health_score"]
    await connection.execute(update(api_ledger).where(is_diagnosis).values(notes=notes))


async def test_a_run_from_before_pictures_keeps_its_health_and_says_why_it_has_none(log, database):
    services = Services(log, database)
    run_id = await services.submit(paced_job(1.0))
    await services.drain(services.all)
    score = (await services.api.run(run_id)).health_score
    async with database.writing("test", run_id) as connection:
        await as_before_pictures(connection)
        # A log can hold a NUL, and Postgres's JSON operators refuse any document that does.
        stored = await connection.scalar(text("SELECT CAST(assessment AS TEXT) FROM diagnoses"))
        with_nul = stored.replace('"summary": "', '"summary": "\\u0000', 1)
        assert with_nul != stored
        await connection.execute(text("UPDATE diagnoses SET assessment = :stored"), {"stored": with_nul})
        await connection.run_sync(upgrade)

    await services.api.add_evidence(run_id, pack_of(CHATTER), None)
    await services.drain([services.api.consumer()])
    run = await services.api.run(run_id)
    assert score and (run.status, run.health_score) == ("pending", score)
    page = run_page(await services.api.view(run), Site())
    assert "rankscope rediagnose" in page and 'id="unmeasured"' not in page
