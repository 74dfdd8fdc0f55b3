"""The tables that guardian writes."""

from sqlalchemy import JSON, Boolean, Column, Index, Table, Text

from rankscope_store.columns import Instant, Key, Prose
from rankscope_store.tables.common import metadata, outbox_table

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

guardian_outbox = outbox_table("guardian_outbox")

# What the guardian remembers of each node. A missing row is made again from the node's holds in the log.
guardian_cases = Table(
    "guardian_cases",
    metadata,
    Column("scheduler", Text, primary_key=True),
    Column("node", Key, primary_key=True),
    Column("is_open", Boolean, nullable=False),
    Column("is_taking", Boolean, nullable=False),
    Column("account", Prose),
    Column("case", JSON, nullable=False),
)

# Kubernetes Events that are committed and not yet created.
guardian_notices = Table(
    "guardian_notices",
    metadata,
    Column("id", Text, primary_key=True),
    Column("scheduler", Text, nullable=False),
    Column("notice", JSON, nullable=False),
)
