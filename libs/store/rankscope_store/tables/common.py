"""What the tables share."""

from sqlalchemy import JSON, BigInteger, Column, Index, MetaData, Table, Text

from rankscope_store.columns import Instant, Key

metadata = MetaData()


def ledger_table(name: str) -> Table:
    """The events that a service has seen of each run, with as much of each as it needs to decide."""
    return Table(
        name,
        metadata,
        Column("run_id", Text, primary_key=True),
        Column("event_id", Text, primary_key=True),
        Column("type", Text, nullable=False),
        Column("sequence", BigInteger, nullable=False),
        Column("notes", JSON, nullable=False),
    )


def outbox_table(name: str) -> Table:
    """Events that are committed with the rows they tell of, and not yet published."""
    return Table(
        name,
        metadata,
        Column("run_id", Text, primary_key=True),
        Column("event_id", Text, primary_key=True),
        Column("event", Text, nullable=False),
    )


def blames_table(name: str) -> Table:
    """The nodes that each run blames. A `stem` is what a node's short and long names have in common."""
    return Table(
        name,
        metadata,
        Column("run_id", Text, primary_key=True),
        Column("node", Key, primary_key=True),
        Column("stem", Key, nullable=False),
        # When it stops being recent. The sum is stored, as SQLite and Postgres share no arithmetic on times.
        Column("lapses_at", Instant, nullable=False),
        Column("blame", JSON, nullable=False),
        Index(f"{name}_by_stem", "stem", "lapses_at", "run_id"),
    )
