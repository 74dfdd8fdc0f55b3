"""What every GET route says of a story."""

from tests.access.callers import route_table

# These say nothing of what is stored in the tables.
_OF_NO_TABLE = {
    *("/healthz", "/readyz", "/metrics", "/openapi.json", "/docs", "/static/{name}", "/sign-in", "/{path}/"),
    *("/api/agents", "/api/causes", "/api/events"),
}


def addresses(cast):
    """A route with a parameter that is not known here fails the test."""
    runs = cast.runs
    compared = f"runs={runs['first']},{runs['slower']}"
    values = {"id": runs.values(), "workload": cast.workloads, "name": cast.nodes}
    queries = {
        "/api/runs": ["", "workload=llm", "cause=gpu_lost", "host=node06", "limit=2"],
        "/api/compare": [compared],
        "/compare": [compared],
        "/workloads": ["name=paced"],
        "/api/nodes": ["", "repeat_offender=true", "state=held"],
        "/runs/{id}/file": ["name=train.log&line=3"],
    }
    found = {}
    for path in (path for method, path in route_table() if method == "GET" and path not in _OF_NO_TABLE):
        name = path.partition("{")[2].partition("}")[0]
        filled = [path.format(**{name: value}) for value in values[name]] if name else [path]
        if path.endswith("/file"):  # which unpacks the upload each time, and asks the tables little
            filled = [path.format(id=runs[part]) for part in ("first", "deleted")]
        found[path] = [f"{one}?{query}".rstrip("?") for one in filled for query in queries.get(path, [""])]
    return found


async def answers(http, cast):
    """By address, the status and the body: parsed, if it is JSON."""
    found = {}
    for path, its_addresses in addresses(cast).items():
        found |= await answers_at(http, its_addresses)
        assert any(found[address][0] == 200 for address in its_addresses), f"the story has nothing for {path}"
    return found


async def answers_at(http, addresses):
    responses = {address: await http.get(address) for address in addresses}
    return {
        address: [one.status_code, one.json() if "json" in one.headers["content-type"] else one.text]
        for address, one in responses.items()
    }
