"""Schemathesis loads this in its own process. It steers cases towards what exists, and keeps them from blocking."""

import json
import os
import random
import sys
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import schemathesis

from rankscope_simulator.scenarios import SCENARIOS

KNOWN = json.loads(os.environ["FUZZ_KNOWN"])
SERVER = urlsplit(KNOWN["url"])
MOST_GPUS, LONGEST_WAIT_S = 16, 0.01

chance = random.Random(0)
tried = set()


def only_to_the_server(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo"):
        address = arguments if event == "socket.getaddrinfo" else arguments[1]
        if tuple(address[:2]) != (SERVER.hostname, SERVER.port):
            raise RuntimeError(f"{address} is not the server under test")


sys.addaudithook(only_to_the_server)


@schemathesis.hook
def before_call(_context, case, _kwargs):
    is_first = case.operation.label not in tried
    tried.add(case.operation.label)
    case.query, case.headers = case.query or {}, case.headers or {}
    if is_first or chance.random() < 0.7:
        _name_what_exists(case)
    with suppress(KeyError, TypeError, ValueError, OverflowError):
        waits = case.query["wait"]
        if LONGEST_WAIT_S < float(waits[-1] if isinstance(waits, list) and waits else waits) <= 86_400:
            case.query["wait"] = LONGEST_WAIT_S
    if case.path == "/api/events":
        _start_at_an_event(case)


def _name_what_exists(case):
    in_path, body = case.path_parameters or {}, case.body if isinstance(case.body, dict) else {}
    ids = KNOWN["spare" if case.method == "DELETE" else "runs"]
    for name, values in (("id", ids), ("workload", ["w"]), ("name", ["node07"])):
        if name in in_path:
            in_path[name] = chance.choice(values)
    if "runs" in case.query:
        case.query["runs"] = chance.sample(KNOWN["runs"], 2)
    if "run_id" in body:
        body["run_id"] = KNOWN["runs"][0]
    if isinstance(simulate := body.get("simulate"), dict):
        simulate["scenario"] = chance.choice(list(SCENARIOS))
        for size in ("gpus", "nodes"):  # a large simulation is valid, and takes minutes
            if isinstance(simulate.get(size), int) and MOST_GPUS < simulate[size] < 1 << 20:
                simulate[size] = MOST_GPUS


def _start_at_an_event(case):
    """Schemathesis hangs up after the first, so there must be one."""
    with suppress(TypeError, ValueError):
        if float(case.headers.get("last-event-id") or 0) >= 0:
            case.headers["last-event-id"] = "0"
    if types := case.query.get("type"):
        case.query["type"] = [*(types if isinstance(types, list) else [types]), "run.submitted"]


@schemathesis.hook
def after_call(_context, case, response):
    with Path("answers.txt").open("a") as answers:
        print(response.status_code, case.operation.label, file=answers)
