"""The rows of the table, in its order. Each is a function that yields one result or a few."""

from collections.abc import Callable, Iterator

from benchmarks.bench import Bench
from benchmarks.rows import beside_peers, growth, guarding, history, pages, scraping, services
from benchmarks.table import Result

ROWS: dict[str, Callable[[Bench], Iterator[Result]]] = {
    row.__name__.replace("_", "-"): row
    for row in (
        beside_peers.logs,
        beside_peers.merged,
        beside_peers.real,
        beside_peers.dumps,
        beside_peers.torchfrtrace,
        beside_peers.dcgm,
        services.upload,
        services.api_memory,
        history.history,
        pages.pages,
        growth.imports,
        growth.xids,
        growth.collectives,
        growth.storm,
        growth.long_line,
        growth.ranks,
        services.throughput,
        services.queueing,
        scraping.scraping,
        guarding.guarding,
    )
}
