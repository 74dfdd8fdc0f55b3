"""Requests that are valid but for one value. Random ones are mostly refused at the door, and these get further."""

import json
from urllib.parse import quote, urlencode

from rankscope_simulator.knobs import Knobs

TEXTS = [
    *("", ".", "..", "/", "%", "a\0b", "\n", "-1", "0", "nan", "inf", "1e400", "1e-320", "²", "9" * 5000),
    *(str(2**31), str(2**63), "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", f"{'9' * 17}-a"),
]
NOT_UTF8 = [b"\xff", b"\xed\xa0\x80"]
_JSON = [
    None,
    True,
    -1,
    0,
    2**63,
    10**400,
    5e-324,
    1e308,
    float("nan"),
    "",
    "a\0b",
    "\ud800",
    "x" * 3000,
    [],
    {"\0": "\0"},
]


def escaped(segment):
    """Dots too, or the client would climb to another route."""
    return quote(segment, safe="").replace(".", "%2E")


def with_awkward_queries(paths, run_id):
    """The method, address and body for each parameter of each GET in OpenAPI's `paths`."""
    for path, operations in paths.items():
        parameters = operations.get("get", {}).get("parameters", []) if path != "/api/events" else []
        for parameter in parameters:
            for value in TEXTS + NOT_UTF8:
                in_path, query = {"id": run_id, "workload": "w", "name": "node07"}, {}
                (in_path if parameter["in"] == "path" else query)[parameter["name"]] = value
                address = path.format_map({name: escaped(its) for name, its in in_path.items()})
                yield "GET", f"{address}?{urlencode(query)}", None


def valid_bodies(run_id, wait_s):
    cluster = {
        "nodes": [{"name": "n", "count": 2, "gpu": "H100", "gpus": 1, "memory_gb": 80, "status": "ok"}],
        "links": [{"transport": "roce", "gbits_s": 100, "latency_us": 5, "ports": 1}],
    }
    knobs = Knobs().model_dump()
    simulate = {"scenario": "healthy", "gpus": 2, "nodes": 2, "seed": 1, "cluster": cluster, "set": knobs}
    run = {"name": "n", "workload": "x", "labels": {"a": "b"}, "targets": {"step_time_s": 1}, "simulate": simulate}
    culprit = {"rank": 1, "host": "node06", "gpu": 1, "nic": "mlx5_0", "pod": "p", "pci": "0000:3b:00"}
    correction = {"reason": "r", "cause": "gpu_lost", "by": "me", "culprits": [culprit]}
    return [
        ("POST", f"/api/runs?wait={wait_s}", run),
        ("PUT", "/api/baselines/w", {"run_id": run_id}),
        ("POST", f"/api/runs/{run_id}/correction", correction),
    ]


def spoilt(body):
    """As JSON, with each part in turn replaced by each awkward value."""
    return map(json.dumps, _spoilt(body))


def _spoilt(value):
    yield from _JSON
    if isinstance(value, dict):
        yield from (value | {key: other} for key in value for other in _spoilt(value[key]))
    elif isinstance(value, list):
        yield from ([other] for other in _spoilt(value[0]))
