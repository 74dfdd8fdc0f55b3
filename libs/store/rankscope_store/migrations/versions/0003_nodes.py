"""Node history, and corrections."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_INSTANT = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.add_column("runs", sa.Column("correction", sa.JSON))
    for blames in ("node_blames", "advisor_blames"):
        _create(blames, ["run_id", "node"], stem=sa.Text(), lapses_at=_INSTANT, blame=sa.JSON())
        op.create_index(f"{blames}_by_stem", blames, ["stem", "lapses_at", "run_id"])
    _create("advisor_ledger", ["run_id", "event_id"], type=sa.Text(), sequence=sa.BigInteger(), notes=sa.JSON())
    _create("node_runs", ["run_id", "node"], at=_INSTANT, blamed=sa.Boolean())
    op.create_index("node_runs_by_node", "node_runs", ["node", "at", "run_id"])
    _create(
        "node_tallies", ["node"], stem=sa.Text(), runs=sa.BigInteger(), blamed=sa.BigInteger(), last_run_at=_INSTANT
    )
    for name, kind in (("recent_failures", sa.Integer()), ("recent_devices", sa.JSON()), ("recent_until", _INSTANT)):
        op.add_column("node_tallies", sa.Column(name, kind))
    op.create_index("node_tallies_by_stem", "node_tallies", ["stem"])
    _create(
        "node_observations",
        ["node"],
        stem=sa.Text(),
        observed_at=_INSTANT,
        sequence=sa.BigInteger(),
        valid_until=_INSTANT,
        state=sa.Text(),
        observation=sa.JSON(),
    )
    op.create_index("node_observations_by_stem", "node_observations", ["stem"])


def _create(table: str, key: list[str], **columns: sa.types.TypeEngine[Any]) -> None:
    op.create_table(
        table,
        *(sa.Column(name, sa.Text, primary_key=True) for name in key),
        *(sa.Column(name, kind, nullable=False) for name, kind in columns.items()),
    )
