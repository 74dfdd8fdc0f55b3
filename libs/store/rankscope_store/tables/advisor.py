"""The tables that advisor writes."""

from sqlalchemy import JSON, Column, Integer, Table, Text

from rankscope_store.tables.common import metadata, outbox_table

advisor_outbox = outbox_table("advisor_outbox")

advice = Table(
    "advice",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("revision", Integer, primary_key=True),
    Column("advice", JSON, nullable=False),
)
