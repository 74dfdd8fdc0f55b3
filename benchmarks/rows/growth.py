"""`rankscope diagnose` beside itself on a smaller input, and what it imports."""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.bench import LOST_GPU, RANKSCOPE, VERDICT_EXITS, Bench, Timing, diagnosing, megabytes
from benchmarks.inputs import floods
from benchmarks.inputs.hung_job import write_logs
from benchmarks.measure import MB, run
from benchmarks.table import Result, met_if

_NOISE = 1.1  # on top of linear growth
_SERVER_LIBRARIES = ("fastapi", "sqlalchemy", "nats", "plotly")
_LIST_IMPORTS = """
import atexit, runpy, sys
atexit.register(lambda: print("\\n", *{name.partition(".")[0] for name in sys.modules}))
runpy.run_module("rankscope", run_name="__main__")
"""


def xids(bench: Bench) -> Iterator[Result]:
    lines = bench.size(800_000, 800)
    yield _flood(bench, f"{lines:,} equal Xid lines", floods.write_xids, lines)


def collectives(bench: Bench) -> Iterator[Result]:
    lines = bench.size(512_000, 512)
    yield _flood(bench, f"{lines:,} lines of `NCCL_DEBUG_SUBSYS=COLL`", floods.write_collectives, lines)


def storm(bench: Bench) -> Iterator[Result]:
    lines = bench.size(512_000, 2048)
    yield _flood(bench, f"{lines:,} lines of tracebacks and NCCL warnings", floods.write_storm, lines)


def long_line(bench: Bench) -> Iterator[Result]:
    size_mb = bench.size(32, 1)  # a longer one is left out
    yield _flood(bench, f"one line of {size_mb} MB", floods.write_long_line, size_mb * MB)


def _flood(bench: Bench, work: str, write: Callable[[Path, int], None], size: int) -> Result:
    folder = bench.input(write, size)
    full, part = bench.in_turn(diagnosing(folder, LOST_GPU), diagnosing(bench.input(write, size // 4), LOST_GPU))
    # The ranks are the same, so memory should be too, but for the workers that only a larger input starts.
    return _growth(f"{work}, {megabytes(folder)}", full, "a quarter of it", part, times=4, memory_times=2)


def ranks(bench: Bench) -> Iterator[Result]:
    few = bench.size(1024, 16)
    folders = [bench.input(write_logs, count) for count in (10 * few, few)]
    large, small = bench.in_turn(*(diagnosing(folder, LOST_GPU) for folder in folders))
    work, beside = f"{10 * few:,} ranks", f"{few:,} ranks"
    yield _growth(f"logs of {work}, {megabytes(folders[0])}", large, beside, small, times=10, memory_times=10)

    long, short = (len(run([*RANKSCOPE, "diagnose", folder], VERDICT_EXITS).output) for folder in folders)
    yield Result(
        f"the report on {work}",
        f"{long:,} bytes of text ({len(large.output):,} of JSON, which lists each file)",
        f"{beside}: {short:,} bytes ({len(small.output):,})",
        long / short,
        "text at most 1.5 times",
        met_if(long <= 1.5 * short),
        {"our_text_bytes": long, "peer_text_bytes": short, "our_json_bytes": len(large.output)},
    )


def _growth(work: str, large: Timing, name: str, small: Timing, times: int, memory_times: int) -> Result:
    ratio = large.wall_s / small.wall_s
    return Result(
        work,
        f"{large}, {large.peak_mb:,.0f} MB",
        f"{name}: {small.wall_s:.2f} s, {small.peak_mb:,.0f} MB",
        ratio,
        f"at most {times * _NOISE:g} times, and {memory_times} times the memory",
        met_if(ratio <= times * _NOISE, large.peak_mb <= memory_times * small.peak_mb),
        large.figures("our") | small.figures("peer"),
    )


def imports(bench: Bench) -> Iterator[Result]:
    folder = bench.input(write_logs, 16)
    [ours] = bench.in_turn(diagnosing(folder, LOST_GPU))
    unwanted = sorted(imported_by("diagnose", str(folder)).intersection(_SERVER_LIBRARIES))
    yield Result(
        "logs of 16 ranks",
        f"{ours}, {ours.peak_mb:,.0f} MB; imports {', '.join(unwanted) or 'none of them'}",
        goal="no FastAPI, SQLAlchemy, NATS or plotly",
        outcome=met_if(not unwanted),
        figures=ours.figures("our"),
    )


def imported_by(*arguments: str) -> set[str]:
    """The top-level packages that a rankscope command has imported when it ends."""
    output = run([sys.executable, "-c", _LIST_IMPORTS, *arguments], VERDICT_EXITS).output
    return set(output.decode().splitlines()[-1].split())
