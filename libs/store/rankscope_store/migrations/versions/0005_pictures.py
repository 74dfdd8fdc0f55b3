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
    is_shown = (diagnoses.c.run_id == runs.c.id) & (diagnoses.c.revision == runs.c.revision)
    score = diagnoses.c.assessment["health", "score"].as_integer()
    op.execute(runs.update().values(health_score=sa.select(score).where(is_shown).scalar_subquery()))
