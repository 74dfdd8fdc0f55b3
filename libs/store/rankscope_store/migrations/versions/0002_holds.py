"""The guardian's tables."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "holds",
        sa.Column("id", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("node", "scheduler", "summary")),
        sa.Column("dry_run", sa.Boolean, nullable=False),
        sa.Column("held_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("reasons", sa.JSON, nullable=False),
        sa.Column("released_at", sa.DateTime(timezone=True)),
        sa.Column("release_summary", sa.Text),
    )
    op.create_index("holds_by_node", "holds", ["node", "held_at"])
    op.create_index("holds_by_release", "holds", ["released_at"])
    op.create_table(
        "guardian_outbox",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("run_id", "event_id")),
        sa.Column("event", sa.Text, nullable=False),
    )
    op.create_table(
        "guardian_cases",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("scheduler", "node")),
        *(sa.Column(name, sa.Boolean, nullable=False) for name in ("is_open", "is_taking")),
        sa.Column("account", sa.Text),
        sa.Column("case", sa.JSON, nullable=False),
    )
    op.create_table(
        "guardian_notices",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("scheduler", sa.Text, nullable=False),
        sa.Column("notice", sa.JSON, nullable=False),
    )
