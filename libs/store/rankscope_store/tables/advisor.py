"""The tables that advisor writes."""

from sqlalchemy import JSON, BigInteger, Column, Integer, Table, Text

from rankscope_store.columns import Instant
from rankscope_store.tables.common import blames_table, ledger_table, metadata, outbox_table

advisor_ledger = ledger_table("advisor_ledger")
advisor_blames = blames_table("advisor_blames")
advisor_outbox = outbox_table("advisor_outbox")

advice = Table(
    "advice",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("revision", Integer, primary_key=True),
    Column("advice", JSON, nullable=False),
)

# What the webhook was last told of a run's verdict, or of one hold of a node.
notifications = Table(
    "notifications",
    metadata,
    Column("subject", Text, primary_key=True),  # a run's id, or a node's key
    Column("topic", Text, primary_key=True),
    Column("version", BigInteger, nullable=False),  # the latest that needs no more work
    Column("gist", Text),  # of the latest that was delivered
    Column("claimed_until", Instant),  # a replica is posting
)
