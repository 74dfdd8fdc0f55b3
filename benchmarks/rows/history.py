"""The API's reads over a long history, through HTTP, on Postgres."""

import asyncio
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from statistics import median

from benchmarks.bench import Bench
from benchmarks.cluster import Cluster, cluster
from benchmarks.measure import Failed
from benchmarks.table import Result, met_if
from rankscope_catalog.recurrence import RECENT
from rankscope_schemas.history import Group
from rankscope_store import node_records
from rankscope_store.database import Database
from tests.servers import postgres_rows

_WORKLOADS, _HOSTS, _GPUS = 20, 400, 32
_START = datetime(2026, 1, 1, tzinfo=UTC)
_REQUESTS_PER_REPEAT = 10
# The rows of one real run, copied: a run a minute, each on four hosts. One in 13 lost a GPU, but none of
# workload0 or on the host `spared`.
_COPIES = """
WITH copies AS (
    SELECT n, 'run' || n AS id, 'workload' || n % cardinality($3::text[]) AS workload, false AS simulated,
           $2::timestamptz + n * interval '1 minute' AS submitted_at, n::text AS job_id, failed,
           CASE WHEN failed THEN 'gpu_lost' ELSE 'healthy' END AS cause,
           CASE WHEN failed THEN 'not_healthy' ELSE 'counted' END AS standing,
           CASE WHEN NOT failed THEN ($3)[1 + n % cardinality($3::text[])] END AS counts_for
    FROM generate_series(1, $1) n, LATERAL (SELECT n % 13 = 0 AND n % cardinality($3::text[]) > 0 AS failed) _
), hosts AS (
    INSERT INTO run_hosts (run_id, host, submitted_at, workload, cause)
    SELECT id, 'node' || (n * 7 + seat) % $4, submitted_at, workload, cause FROM copies, generate_series(0, 3) seat
    UNION ALL SELECT id, 'spared', submitted_at, workload, cause FROM copies WHERE n % 50 = 0 AND NOT failed
), placed AS (
    INSERT INTO node_runs (run_id, node, at, blamed)
    SELECT id, 'node' || (n * 7 + seat) % $4, submitted_at, failed AND seat = 0 FROM copies, generate_series(0, 3) seat
), listed AS (
    INSERT INTO runs SELECT copy.* FROM copies, runs original, jsonb_populate_record(original, to_jsonb(copies)) copy
)
INSERT INTO history SELECT copy.* FROM copies, history original, jsonb_populate_record(
    original, to_jsonb(copies) || jsonb_build_object('run_id', id, 'started_at', copies.submitted_at)
) copy
"""
# What the API's projection makes of those runs. Each failure is of one of the first host's eight GPUs.
_BLAMES = """
INSERT INTO node_blames (run_id, node, stem, lapses_at, blame)
SELECT run_id, node, node, at + $1::interval, json_build_object(
    'run_id', run_id, 'node', node, 'at', at, 'dated', true, 'cause', 'gpu_lost', 'summary', 'A GPU fell off the bus.',
    'devices', json_build_array(json_build_object('gpu', abs(hashtext(run_id)) % 8))
) FROM node_runs WHERE blamed
"""
_TALLIES = """
INSERT INTO node_tallies (node, stem, runs, blamed, last_run_at)
SELECT node, node, count(*), count(*) FILTER (WHERE blamed), max(at) FROM node_runs GROUP BY node
"""
_RUNS, _NODES = "the run list, its filters and deltas", f"the history of {_HOSTS} nodes"


def history(bench: Bench) -> Iterator[Result]:
    runs = bench.size(100_000, 2000)
    with cluster() as long, cluster() as short:
        sides = [(services, _fill(services, count)) for services, count in ((long, runs), (short, runs // 10))]
        for subject, queries in sides[0][1].items():
            times_ms = {}
            for query in queries:
                rounds = [
                    [_time_ms(services, paths[subject][query]) for services, paths in sides]
                    for _ in range(1 + _REQUESTS_PER_REPEAT * bench.repeats)
                ]
                times_ms[query] = [median(side) for side in zip(*rounds[1:], strict=True)]
            yield _result(subject, runs, times_ms)


def _result(subject: str, runs: int, times_ms: dict[str, list[float]]) -> Result:
    worst = max(times_ms, key=lambda query: times_ms[query][0] / times_ms[query][1])
    long_ms, short_ms = times_ms[worst]
    return Result(
        f"{subject} at {runs:,} runs; of {len(times_ms)} queries, {worst} grows most",
        f"{long_ms:.1f} ms; the slowest takes {max(long_ms for long_ms, _ in times_ms.values()):.1f} ms",
        f"{runs // 10:,} runs: {short_ms:.1f} ms",
        long_ms / short_ms,
        "at most 2 times",
        met_if(long_ms <= 2 * short_ms),
        {
            f"{whose} ms: {query}": pair[n]
            for query, pair in times_ms.items()
            for n, whose in enumerate(("our", "peer"))
        },
    )


def _fill(services: Cluster, runs: int) -> dict[str, dict[str, str]]:
    """Returns the paths to time, by subject and name."""
    request = {"workload": "original", "simulate": {"scenario": "healthy", "gpus": _GPUS}}
    services.ended(services.ask("POST", "/api/runs", json=request)["id"])
    keys = [Group(workload=f"workload{n}", gpus=_GPUS, simulated=False).key for n in range(_WORKLOADS)]
    postgres_rows(services.database_url, _COPIES, runs, _START, keys, _HOSTS)
    postgres_rows(services.database_url, _BLAMES, RECENT)
    postgres_rows(services.database_url, _TALLIES)
    asyncio.run(_sum_up_failures(services.database_url))
    postgres_rows(services.database_url, "ANALYZE")  # as autovacuum does within a minute

    deltas = f"/api/runs/run{runs // 2}/deltas"
    if not services.ask("GET", deltas)["deltas"]:
        raise Failed(f"{deltas} compares nothing")
    halfway = _START + timedelta(minutes=runs // 2)
    queries = {
        "the first page": "",
        "a page halfway": f"cursor={halfway.timestamp() * 1e6:.0f}-run{runs // 2}",
        "`workload`": "workload=workload1",
        "`cause`": "cause=gpu_lost",
        "`host`": "host=node1",
        "`job_id`": "job_id=1",
        "`since`": f"since={halfway:%Y-%m-%dT%H:%M:%S}",
        "`workload` with `cause`": "workload=workload1&cause=gpu_lost&limit=20",
        "`workload` with a `cause` that it never had": "workload=workload0&cause=gpu_lost",
        "`host` with `cause`": "host=node1&cause=gpu_lost&limit=5",
        "`host` with a `cause` that it never had": "host=spared&cause=gpu_lost",
        "`host` with a `workload` that it never ran": "host=spared&workload=workload1",
    }
    nodes = {
        "the first page": "/api/nodes",
        "the whole fleet": "/api/nodes?limit=1000",
        "the repeat offenders": "/api/nodes?repeat_offender=true",
        "one node": "/api/nodes/node91",  # the first to be blamed
    }
    if not services.ask("GET", nodes["one node"])["blames"]:
        raise Failed(f"{nodes['one node']} lists no blame")
    return {_RUNS: {name: f"/api/runs?{query}" for name, query in queries.items()} | {"deltas": deltas}, _NODES: nodes}


async def _sum_up_failures(database_url: str) -> None:
    database = Database.postgres(database_url)
    await database.open()
    async with database.writing("api", "node_tallies") as connection:
        await node_records.sum_up_failures(connection, list(await node_records.tallies(connection)))
    await database.close()


def _time_ms(services: Cluster, path: str) -> float:
    start = time.perf_counter()
    services.ask("GET", path)
    return 1000 * (time.perf_counter() - start)
