"""The tables that guardian writes."""

from sqlalchemy import JSON, Boolean, Column, Index, Table, Text

from rankscope_store.columns import Instant, Key, Prose
from rankscope_store.tables.common import metadata

holds = Table(
    "holds",
    metadata,
    Column("id", Text, primary_key=True),
    Column("node", Key, nullable=False),
    Column("scheduler", Text, nullable=False),
    Column("dry_run", Boolean, nullable=False),
    Column("held_at", Instant, nullable=False),
    Column("summary", Prose, nullable=False),
    Column("reasons", JSON, nullable=False),
    Column("released_at", Instant),
    Column("release_summary", Prose),
    Index("holds_by_node", "node", "held_at"),
    Index("holds_by_release", "released_at"),
)
