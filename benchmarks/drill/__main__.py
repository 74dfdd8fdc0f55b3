"""Submits runs while it kills rankscope, NATS and Postgres. Exits 0 if every promise held, 1 if not, 2 on an error."""

import argparse
import json
import shutil
import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import pytest
from rich.console import Console
from rich.table import Table

from benchmarks.drill.checks import Observed, violations
from benchmarks.drill.drilling import Drill, blows_for
from benchmarks.drill.jobs import write_jobs
from benchmarks.drill.sites import SITES

_FEWEST_RUNS = 10  # one for each kind of process to be killed with
_COLUMNS = ("drill", "accepted", "kills", "retries", "events", "duplicates", "lost", "wrong", "other", "seconds")

say = partial(print, file=sys.stderr, flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.drill", description=__doc__)
    parser.add_argument("drills", nargs="*", metavar="DRILL", help=f"all by default: {', '.join(SITES)}")
    parser.add_argument("--runs", type=int, default=500, help="for each drill (default 500)")
    parser.add_argument("--seed", type=int, default=0, help="of the uploads and the kills (default 0)")
    parser.add_argument("--format", choices=("text", "json"), default="text")
    options = parser.parse_intermixed_args()
    if unknown := [name for name in options.drills if name not in SITES]:
        parser.error(f"there is no drill {unknown[0]}; choose from {', '.join(SITES)}")
    if options.runs < _FEWEST_RUNS:
        parser.error(f"--runs must be at least {_FEWEST_RUNS}")
    try:
        results = [_drill(name, options.runs, options.seed) for name in options.drills or SITES]
    except (AssertionError, pytest.skip.Exception, pytest.fail.Exception) as error:
        say(f"the drill could not go on: {error}")
        return 2
    if options.format == "json":
        print(json.dumps(results, indent=2))
    else:
        _print_table(results)
    return int(any(result["violations"] for result in results))


def _drill(name: str, runs: int, seed: int) -> dict[str, Any]:
    folder = Path(tempfile.mkdtemp(prefix=f"rankscope-drill-{name}-"))
    say(f"{name}: the uploads and the services' logs are in {folder}, which stays unless all goes well")
    jobs = write_jobs(runs, seed, folder / "jobs")
    with SITES[name](folder) as site:
        seen = Drill(site, jobs, seed, say).run(blows_for(list(site.victims), runs, seed))
    result = {"drill": name, "seed": seed} | summary(seen)
    if not result["violations"]:
        shutil.rmtree(folder)
    return result


def summary(seen: Observed) -> dict[str, Any]:
    found, events = violations(seen), len({event["id"] for event in seen.received})
    kinds = Counter(violation.kind for violation in found)
    return {
        "accepted": len(seen.answers),
        "kills": {kind: sum(kill.kind == kind for kill in seen.kills) for kind in sorted(seen.kinds)},
        "retries": seen.retries,
        "events": events,
        "duplicates": len(seen.received) - events,
        **{kind: kinds[kind] for kind in ("lost", "wrong", "other")},
        "seconds": round(seen.seconds),
        "violations": [violation.text for violation in found],
    }


def _print_table(results: list[dict[str, Any]]) -> None:
    table, console = Table(*_COLUMNS, show_lines=True), Console()
    for result in results:
        cells = result | {"kills": "\n".join(f"{kind}: {count}" for kind, count in result["kills"].items())}
        table.add_row(*(str(cells[column]) for column in _COLUMNS))
    (console if console.is_terminal else Console(width=140)).print(table)
    for result in results:
        for text in result["violations"]:
            print(f"{result['drill']}: {text}")


if __name__ == "__main__":
    sys.exit(main())
