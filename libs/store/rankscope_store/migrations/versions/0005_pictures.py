"""What the pages draw."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("diagnoses", sa.Column("picture", sa.JSON))
    op.add_column("runs", sa.Column("health_score", sa.Integer))

    runs = sa.table("runs", *map(sa.column, ("id", "revision", "health_score")))
    diagnoses = sa.table("diagnoses", sa.column("run_id"), sa.column("revision"), sa.column("assessment", sa.JSON))
    connection = op.get_bind()
    # Row by row, since Postgres's JSON operators refuse a document with a NUL in it, and a log can hold one.
    for run_id, revision_shown in connection.execute(sa.select(runs.c.id, runs.c.revision)).all():
        shown = sa.select(diagnoses.c.assessment).filter_by(run_id=run_id, revision=revision_shown)
        if assessment := connection.scalar(shown):
            score = assessment["health"]["score"]
            connection.execute(runs.update().where(runs.c.id == run_id).values(health_score=score))
