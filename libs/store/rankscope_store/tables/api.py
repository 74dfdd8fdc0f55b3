"""The tables that api writes."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, Index, Integer, Table, Text

from rankscope_store.columns import Instant, Key, Prose
from rankscope_store.tables.common import blames_table, ledger_table, metadata

api_ledger = ledger_table("api_ledger")

runs = Table(
    "runs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("submitted_at", Instant, nullable=False),
    Column("name", Prose),
    Column("workload", Key),
    Column("labels", JSON, nullable=False),
    Column("simulated", Boolean, nullable=False),
    Column("status", Text, nullable=False),
    Column("error", Prose),
    Column("bad_input", Boolean, nullable=False),
    Column("revision", Integer, nullable=False),
    Column("cause", Text),
    Column("job_id", Key),
    Column("health_score", Integer),
    Column("verdict", JSON(none_as_null=True)),
    Column("correction", JSON(none_as_null=True)),
    Column("rules_version", Text),
    Column("dead_letters", JSON, nullable=False, server_default="[]"),
    Index("runs_by_time", "submitted_at", "id"),
    Index("runs_by_workload", "workload", "submitted_at", "id"),
    Index("runs_by_cause", "cause", "submitted_at", "id"),
    Index("runs_by_workload_and_cause", "workload", "cause", "submitted_at", "id"),
    Index("runs_by_job", "job_id", "submitted_at", "id"),
    Index("runs_by_status", "status"),
)

run_hosts = Table(
    "run_hosts",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("host", Key, primary_key=True),
    # The run's own, repeated here so that one index gives a page in order, however few of a host's runs match.
    Column("submitted_at", Instant, nullable=False),
    Column("workload", Key),
    Column("cause", Text),
    Index("run_hosts_by_host", "host", "submitted_at", "run_id"),
    Index("run_hosts_by_host_and_workload", "host", "workload", "submitted_at", "run_id"),
    Index("run_hosts_by_host_and_cause", "host", "cause", "submitted_at", "run_id"),
)

# The events that were set aside, until a retry succeeds. One may have no run, if that is what could not be made.
dead_letters = Table(
    "dead_letters",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("set_aside_at", Instant, nullable=False),
    Column("service", Text, nullable=False),
    Column("lane", Text),
    Column("event_id", Text, nullable=False),
    Column("event_type", Text, nullable=False),
    Column("reason", Prose, nullable=False),
    Column("retrying", Boolean, nullable=False),
    Index("dead_letters_by_id", "id"),
    Index("dead_letters_by_time", "set_aside_at", "id"),
)

# The runs that have a workload and a report. `standing`, `counts_for` and `best` follow from the rows before.
history = Table(
    "history",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("workload", Key, nullable=False),
    Column("simulated", Boolean, nullable=False),
    Column("gpus", Integer, nullable=False),  # 0 if unknown
    Column("started_at", Instant, nullable=False),
    Column("submitted_at", Instant, nullable=False),
    Column("name", Prose),
    Column("cause", Text, nullable=False),
    Column("failed", Boolean, nullable=False),
    Column("slow", Boolean, nullable=False),
    Column("metrics", JSON, nullable=False),
    Column("setup", JSON, nullable=False),
    Column("standing", Text, nullable=False),
    # The group's key if the run counts, and else null: so an index leads past any number of runs that do not.
    Column("counts_for", Text),
    Column("best", JSON, nullable=False),
    Index("history_by_group", "workload", "simulated", "gpus", "started_at", "submitted_at", "run_id"),
    Index("history_that_counts", "counts_for", "started_at", "submitted_at", "run_id"),
)

pins = Table(
    "pins",
    metadata,
    Column("group_key", Text, primary_key=True),
    Column("sequence", BigInteger, primary_key=True),
    Column("run_id", Text, nullable=False),
    Column("pinned", Boolean, nullable=False),
    Column("time", Instant, nullable=False),
)

node_blames = blames_table("node_blames")

# The machines that each real run took part on, and when by the job's clock.
node_runs = Table(
    "node_runs",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("node", Key, primary_key=True),
    Column("at", Instant, nullable=False),
    Column("blamed", Boolean, nullable=False),
    Index("node_runs_by_node", "node", "at", "run_id"),
)

# The sums of `node_runs` and `node_blames`, so that no read counts runs.
node_tallies = Table(
    "node_tallies",
    metadata,
    Column("node", Key, primary_key=True),
    Column("stem", Key, nullable=False),
    Column("runs", BigInteger, nullable=False),
    Column("blamed", BigInteger, nullable=False),
    Column("last_run_at", Instant, nullable=False),
    Column("recent_failures", Integer),  # these three are null for a node with no recent failure
    Column("recent_devices", JSON(none_as_null=True)),
    Column("recent_until", Instant),  # a run after this time leaves the oldest of them behind
    Index("node_tallies_by_stem", "stem"),
)

# Each node's latest `node.observed`.
node_observations = Table(
    "node_observations",
    metadata,
    Column("node", Key, primary_key=True),
    Column("stem", Key, nullable=False),
    Column("observed_at", Instant, nullable=False),
    Column("sequence", BigInteger, nullable=False),
    Column("valid_until", Instant, nullable=False),
    Column("state", Text, nullable=False),
    Column("observation", JSON, nullable=False),
    Index("node_observations_by_stem", "stem"),
)
