"""Dead letters, and the version of the rules behind each run's report."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "dead_letters",
        sa.Column("run_id", sa.Text, primary_key=True),
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("set_aside_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("service", sa.Text, nullable=False),
        sa.Column("lane", sa.Text),
        sa.Column("event_id", sa.Text, nullable=False),
        sa.Column("event_type", sa.Text, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("retrying", sa.Boolean, nullable=False),
    )
    op.create_index("dead_letters_by_id", "dead_letters", ["id"])
    op.create_index("dead_letters_by_time", "dead_letters", ["set_aside_at", "id"])
    op.create_index("runs_by_status", "runs", ["status"])
    op.add_column("runs", sa.Column("rules_version", sa.Text))
    op.add_column("runs", sa.Column("dead_letters", sa.JSON, nullable=False, server_default="[]"))
    op.execute(
        "UPDATE runs SET rules_version ="
        " (SELECT rules_version FROM diagnoses WHERE run_id = runs.id AND revision = runs.revision)"
    )
