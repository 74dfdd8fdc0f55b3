"""What the tables share."""

from sqlalchemy import JSON, BigInteger, Column, MetaData, Table, Text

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
