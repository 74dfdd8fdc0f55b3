"""The tables that diagnose writes."""

from sqlalchemy import JSON, BigInteger, Column, Index, Integer, Table, Text

from rankscope_store.columns import Prose
from rankscope_store.tables.common import ledger_table, metadata, outbox_table

diagnose_ledger = ledger_table("diagnose_ledger")
diagnose_outbox = outbox_table("diagnose_outbox")

diagnoses = Table(
    "diagnoses",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("revision", Integer, primary_key=True),
    Column("event_id", Text, nullable=False),
    Column("rules_version", Text, nullable=False),
    Column("assessment", JSON, nullable=False),
    Column("picture", JSON),
    Index("diagnoses_by_event", "event_id", unique=True),
)

findings = Table(
    "findings",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("revision", Integer, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("rule", Text, nullable=False),
    Column("cause", Text),
    Column("severity", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("confidence", Text, nullable=False),
    Column("summary", Prose, nullable=False),
    Column("count", BigInteger, nullable=False),
    Column("culprits", JSON, nullable=False),
    Column("evidence", JSON, nullable=False),
)
